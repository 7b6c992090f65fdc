import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/**
 * Usage: FlinkSum DIRECTORY
 *
 * <p>Sums the numbers up to 1,000, through a shuffle, into the file `result`. Its task creates the
 * file `started`, and waits for the file `released`.
 */
public class FlinkSum {
  public static void main(String[] args) throws Exception {
    String directory = args[0];
    var flink = StreamExecutionEnvironment.getExecutionEnvironment();
    flink.setRuntimeMode(RuntimeExecutionMode.BATCH);
    flink
        .fromSequence(1, 1000)
        .map(number -> held(directory, number))
        .keyBy(number -> 0)
        .reduce(Long::sum)
        .map(sum -> Files.writeString(Path.of(directory, "result"), sum.toString()).toString())
        .sinkTo(new DiscardingSink<>());
    flink.execute("FlinkSum");
  }

  private static Long held(String directory, Long number) throws Exception {
    while (!Files.exists(Path.of(directory, "released"))) {
      Files.writeString(Path.of(directory, "started"), "");
      Thread.sleep(100);
    }
    return number;
  }
}
