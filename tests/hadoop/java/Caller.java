import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** One lasting client, which makes a call for each line of input and prints its milliseconds. */
public class Caller {
  public static void main(String[] arguments) throws Exception {
    try (YarnClient client = YarnClient.createYarnClient();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in))) {
      client.init(new YarnConfiguration());
      client.start();
      while (input.readLine() != null) {
        long began = System.nanoTime();
        client.getYarnClusterMetrics();
        System.out.println("took " + (System.nanoTime() - began) / 1_000_000);
      }
    }
  }
}
