import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.hadoop.util.GenericOptionsParser;
import org.apache.tez.client.TezClient;
import org.apache.tez.dag.api.DAG;
import org.apache.tez.dag.api.ProcessorDescriptor;
import org.apache.tez.dag.api.TezConfiguration;
import org.apache.tez.dag.api.UserPayload;
import org.apache.tez.dag.api.Vertex;
import org.apache.tez.dag.api.client.DAGStatus;
import org.apache.tez.runtime.api.ProcessorContext;
import org.apache.tez.runtime.library.processor.SimpleProcessor;

/**
 * Usage: TezSession [-DKEY=VALUE...] DIRECTORY
 *
 * <p>Runs the DAGs `first` and `second` in one session. The task of each creates the file
 * `started.DAG`, and waits for the file `released`.
 */
public class TezSession {
  public static void main(String[] args) throws Exception {
    var conf = new TezConfiguration();
    String directory = new GenericOptionsParser(conf, args).getRemainingArgs()[0];
    var session = TezClient.create("TezSession", conf, true);
    session.start();
    boolean succeeded = true;
    for (String name : List.of("first", "second")) {
      var payload = UserPayload.create(ByteBuffer.wrap(directory.getBytes(StandardCharsets.UTF_8)));
      var task = ProcessorDescriptor.create(Held.class.getName()).setUserPayload(payload);
      session.waitTillReady();
      var dag = session.submitDAG(DAG.create(name).addVertex(Vertex.create("held", task, 1)));
      succeeded &= dag.waitForCompletion().getState() == DAGStatus.State.SUCCEEDED;
    }
    session.stop();
    System.exit(succeeded ? 0 : 1);
  }

  public static class Held extends SimpleProcessor {
    public Held(ProcessorContext context) {
      super(context);
    }

    @Override
    public void run() throws Exception {
      var payload = getContext().getUserPayload().getPayload();
      String directory = StandardCharsets.UTF_8.decode(payload).toString();
      Files.writeString(Path.of(directory, "started." + getContext().getDAGName()), "");
      while (!Files.exists(Path.of(directory, "released"))) {
        Thread.sleep(100);
      }
    }
  }
}
