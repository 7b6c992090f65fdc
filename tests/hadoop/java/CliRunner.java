import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.Arrays;
import java.util.Base64;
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
import org.apache.hadoop.yarn.webapp.util.WebServiceClient;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Runs stock's `yarn` commands one after another, which saves starting a JVM for each.
 *
 * <p>A line of input is a command's words, with tabs between. The answer is a line with its exit
 * status and, in Base64, what it printed.
 */
public class CliRunner {
  // Made first, so that logging keeps the real stderr.
  private static final Logger LOG = LoggerFactory.getLogger(CliRunner.class);

  public static void main(String[] unused) throws Exception {
    var commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    PrintStream answers = System.out;
    for (String line; (line = commands.readLine()) != null; ) {
      LOG.info("yarn {}", line);
      var printed = new ByteArrayOutputStream();
      System.setOut(new PrintStream(printed, true, UTF_8));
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
    var conf = new YarnConfiguration();
    String[] rest = Arrays.copyOfRange(words, 1, words.length);
    String[] args = new GenericOptionsParser(conf, rest).getRemainingArgs();
    Tool tool =
        switch (words[0]) {
          case "rmadmin" -> new RMAdminCLI();
          case "logs" -> {
            WebServiceClient.initialize(conf);
            yield new LogsCLI();
          }
          case "node" -> new NodeCLI();
          case "cluster" -> new ClusterCLI();
          case "queue" -> new QueueCLI();
          case "application", "applicationattempt", "container" -> {
            args = withFirst(words[0], args);
            yield new ApplicationCLI();
          }
          default -> throw new IllegalArgumentException("no such command: " + words[0]);
        };
    tool.setConf(conf);
    if (!(tool instanceof YarnCLI cli)) {
      return tool.run(args);
    }
    cli.setSysOutPrintStream(System.out);
    cli.setSysErrPrintStream(System.err);
    try {
      return cli.run(args);
    } finally {
      cli.stop();
    }
  }

  private static String[] withFirst(String first, String[] rest) {
    String[] all = new String[rest.length + 1];
    all[0] = first;
    System.arraycopy(rest, 0, all, 1, rest.length);
    return all;
  }
}
