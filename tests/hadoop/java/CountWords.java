import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.map.TokenCounterMapper;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;
import org.apache.hadoop.util.GenericOptionsParser;

/** A MapReduce job that counts the words of one folder into another, on any Hadoop release. */
public class CountWords {
  public static void main(String[] args) throws Exception {
    GenericOptionsParser options = new GenericOptionsParser(args);
    String[] folders = options.getRemainingArgs();
    Job job = Job.getInstance(options.getConfiguration(), "word count");
    job.setJarByClass(CountWords.class);
    job.setMapperClass(TokenCounterMapper.class);
    job.setReducerClass(IntSumReducer.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(IntWritable.class);
    FileInputFormat.addInputPath(job, new Path(folders[0]));
    FileOutputFormat.setOutputPath(job, new Path(folders[1]));
    System.exit(job.waitForCompletion(true) ? 0 : 1);
  }
}
