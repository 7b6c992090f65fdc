import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Constructor;
import java.util.Arrays;
import java.util.Base64;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.util.GenericOptionsParser;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.yarn.client.cli.ApplicationCLI;
import org.apache.hadoop.yarn.client.cli.ClusterCLI;
import org.apache.hadoop.yarn.client.cli.LogsCLI;
import org.apache.hadoop.yarn.client.cli.NodeCLI;
import org.apache.hadoop.yarn.client.cli.QueueCLI;
import org.apache.hadoop.yarn.client.cli.RMAdminCLI;
import org.apache.hadoop.yarn.client.cli.YarnCLI;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Runs stock's `yarn` commands one after another, which saves starting a JVM for each.
 *
 * <p>A line of input is a command's words, with tabs between. The answer is a line with its exit
 * status and, in Base64, what it printed.
 *
 * <p>It must compile with every release in releases.txt, so it is in Java 8, and finds by name the
 * classes that some lack.
 */
public class CliRunner {
  // Made first, so that logging keeps the real stderr.
  private static final Logger LOG = LoggerFactory.getLogger(CliRunner.class);

  public static void main(String[] unused) throws Exception {
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    PrintStream answers = System.out;
    for (String line; (line = commands.readLine()) != null; ) {
      LOG.info("yarn {}", line);
      ByteArrayOutputStream printed = new ByteArrayOutputStream();
      System.setOut(new PrintStream(printed, true, UTF_8.name()));
      System.setErr(System.out);
      // For --forcemanual, which asks whether to go on.
      System.setIn(new ByteArrayInputStream("y\n".getBytes(UTF_8)));
      int status = -1;
      try {
        status = run(line.split("\t"));
      } catch (Exception failure) {
        failure.printStackTrace();
      }
      answers.println(status + " " + Base64.getEncoder().encodeToString(printed.toByteArray()));
    }
  }

  private static int run(String[] words) throws Exception {
    Configuration conf = new YarnConfiguration();
    String[] rest = Arrays.copyOfRange(words, 1, words.length);
    String[] args = new GenericOptionsParser(conf, rest).getRemainingArgs();
    Tool tool = tool(words[0], conf);
    if (tool instanceof ApplicationCLI) {
      args = withFirst(words[0], args);
    }
    tool.setConf(conf);
    if (!(tool instanceof YarnCLI)) {
      return tool.run(args);
    }
    YarnCLI cli = (YarnCLI) tool;
    cli.setSysOutPrintStream(System.out);
    cli.setSysErrPrintStream(System.err);
    try {
      return cli.run(args);
    } finally {
      cli.stop();
    }
  }

  private static Tool tool(String command, Configuration conf) throws Exception {
    switch (command) {
      case "rmadmin":
        return new RMAdminCLI();
      case "logs":
        Class.forName("org.apache.hadoop.yarn.webapp.util.WebServiceClient")
            .getMethod("initialize", Configuration.class)
            .invoke(null, conf);
        return new LogsCLI();
      case "node":
        return new NodeCLI();
      case "nodeattributes":
        return named("NodeAttributesCLI");
      case "schedulerconf":
        return named("SchedConfCLI");
      case "daemonlog":
        // Its public main method would end the JVM.
        Constructor<?> daemonlog =
            Class.forName("org.apache.hadoop.log.LogLevel$CLI")
                .getDeclaredConstructor(Configuration.class);
        daemonlog.setAccessible(true);
        return (Tool) daemonlog.newInstance(conf);
      case "cluster":
        return new ClusterCLI();
      case "queue":
        return new QueueCLI();
      case "application":
      case "applicationattempt":
      case "container":
        return new ApplicationCLI();
      default:
        throw new IllegalArgumentException("no such command: " + command);
    }
  }

  private static Tool named(String name) throws Exception {
    Class<?> tool = Class.forName("org.apache.hadoop.yarn.client.cli." + name);
    return (Tool) tool.getConstructor().newInstance();
  }

  private static String[] withFirst(String first, String[] rest) {
    String[] all = new String[rest.length + 1];
    all[0] = first;
    System.arraycopy(rest, 0, all, 1, rest.length);
    return all;
  }
}
