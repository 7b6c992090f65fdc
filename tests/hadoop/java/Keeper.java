import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerState;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * Usage: Keeper DIRECTORY LABEL
 *
 * <p>An AM that keeps one task running on LABEL, and starts it only if it inherits none. Once the
 * task's NodeManager says that it runs, the AM writes its own pid and the task's container to the
 * file `attempt.N`.
 */
public class Keeper {
  public static void main(String[] args) throws Exception {
    AMRMClient<ContainerRequest> scheduler = AMRMClient.createAMRMClient();
    NMClient nodes = NMClient.createNMClient();
    for (var service : List.of(scheduler, nodes)) {
      service.init(new YarnConfiguration());
      service.start();
    }
    List<Container> tasks =
        scheduler.registerApplicationMaster("", -1, "").getContainersFromPreviousAttempts();
    if (tasks.isEmpty()) {
      var size = Resource.newInstance(256, 1);
      scheduler.addContainerRequest(
          new ContainerRequest(size, null, null, Priority.newInstance(1), true, args[1]));
      while ((tasks = scheduler.allocate(0).getAllocatedContainers()).isEmpty()) {
        Thread.sleep(100);
      }
      var command = List.of("echo $$ > " + args[0] + "/task; exec sleep 600");
      var launch = ContainerLaunchContext.newInstance(Map.of(), Map.of(), command, null, null, null);
      nodes.startContainer(tasks.get(0), launch);
    }

    // A later attempt can ask this only with a token that it was given as it registered.
    Container task = tasks.get(0);
    while (nodes.getContainerStatus(task.getId(), task.getNodeId()).getState()
        != ContainerState.RUNNING) {
      Thread.sleep(100);
    }
    var attempt = ContainerId.fromString(System.getenv("CONTAINER_ID")).getApplicationAttemptId();
    Path draft = Path.of(args[0], "draft");
    Files.writeString(draft, ProcessHandle.current().pid() + " " + task.getId());
    Files.move(draft, Path.of(args[0], "attempt." + attempt.getAttemptId()));
    while (true) {
      scheduler.allocate(0);
      Thread.sleep(250);
    }
  }
}
