import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.TreeMap;
import java.util.stream.LongStream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/**
 * Usage: SquareSums DIRECTORY LIMIT
 *
 * <p>Sums the squares below LIMIT by remainder modulo 3, through a shuffle, into the file `result`.
 * Tasks create the file `started`, and wait for the file `released`. If that holds any text, they
 * fail with it.
 */
public class SquareSums {
  public static void main(String[] args) throws Exception {
    String directory = args[0];
    List<Long> numbers = LongStream.range(0, Long.parseLong(args[1])).boxed().toList();
    try (var spark = new JavaSparkContext(new SparkConf().setAppName("SquareSums"))) {
      var sums =
          spark
              .parallelize(numbers, 2)
              .mapPartitions(part -> held(directory, part))
              .mapToPair(n -> new Tuple2<>(n % 3, n * n))
              .reduceByKey(Long::sum)
              .collectAsMap();
      Files.writeString(Path.of(directory, "result"), new TreeMap<>(sums).values().toString());
    }
  }

  private static <T> T held(String directory, T part) throws Exception {
    Files.writeString(Path.of(directory, "started"), "");
    while (!Files.exists(Path.of(directory, "released"))) {
      Thread.sleep(100);
    }
    String error = Files.readString(Path.of(directory, "released"));
    if (!error.isEmpty()) {
      throw new IllegalStateException(error);
    }
    return part;
  }
}
