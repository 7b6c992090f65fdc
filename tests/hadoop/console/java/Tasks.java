import java.util.List;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.util.Records;

/**
 * Usage: Tasks COUNT MEMORY_MB COMMAND [LABEL]
 *
 * <p>An AM that does on NodeManagers what `heddle run --retries 0` does on agents.
 */
public class Tasks {
  public static void main(String[] args) {
    try {
      Resource size = Resource.newInstance(Integer.parseInt(args[1]), 1);
      String label = args.length > 3 ? args[3] : null;
      var ask = new ContainerRequest(size, null, null, Priority.newInstance(1), true, label);
      run(Integer.parseInt(args[0]), ask, args[2]);
    } catch (Exception failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  private static void run(int count, ContainerRequest ask, String command) throws Exception {
    AMRMClient<ContainerRequest> scheduler = AMRMClient.createAMRMClient();
    NMClient nodes = NMClient.createNMClient();
    var conf = new YarnConfiguration();
    for (var service : List.of(scheduler, nodes)) {
      service.init(conf);
      service.start();
    }
    scheduler.registerApplicationMaster("", -1, "");
    for (int task = 0; task < count; task++) {
      scheduler.addContainerRequest(ask);
    }

    var launch = Records.newRecord(ContainerLaunchContext.class);
    launch.setCommands(List.of(command));
    var outcome = FinalApplicationStatus.SUCCEEDED;
    for (int ended = 0; ended < count; Thread.sleep(200)) {
      var reply = scheduler.allocate(0);
      for (Container granted : reply.getAllocatedContainers()) {
        scheduler.removeContainerRequest(ask);
        nodes.startContainer(granted, launch);
      }
      for (ContainerStatus exit : reply.getCompletedContainersStatuses()) {
        ended++;
        if (exit.getExitStatus() != 0) {
          outcome = FinalApplicationStatus.FAILED;
        }
      }
    }
    scheduler.unregisterApplicationMaster(outcome, "", "");
  }
}
