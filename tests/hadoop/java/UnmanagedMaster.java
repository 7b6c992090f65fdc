import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.TokenIdentifier;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.Token;
import org.apache.hadoop.yarn.api.records.YarnApplicationAttemptState;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.security.AMRMTokenIdentifier;
import org.apache.hadoop.yarn.security.ContainerTokenIdentifier;
import org.apache.hadoop.yarn.security.NMTokenIdentifier;
import org.apache.hadoop.yarn.util.ConverterUtils;

/**
 * Usage: UnmanagedMaster LABEL KEYS
 *
 * <p>An AM that runs outside the cluster. It runs one container after another on LABEL, until each
 * of the three kinds of token has come to it under KEYS different keys. Any failure ends it.
 */
public class UnmanagedMaster {
  private final AMRMClient<ContainerRequest> scheduler = AMRMClient.createAMRMClient();
  private final NMClient nodes = NMClient.createNMClient();
  private final Set<Integer> masterKeys = new HashSet<>();
  private final Set<Integer> nodeKeys = new HashSet<>();
  private final Set<Integer> containerKeys = new HashSet<>();

  public static void main(String[] args) {
    try {
      new UnmanagedMaster().run(args[0], Integer.parseInt(args[1]));
    } catch (Exception failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  private void run(String label, int keys) throws Exception {
    var conf = new YarnConfiguration();
    YarnClient client = YarnClient.createYarnClient();
    for (var service : List.of(client, scheduler, nodes)) {
      service.init(conf);
    }
    client.start();
    var token = client.getAMRMToken(submit(client));
    masterKeys.add(token.decodeIdentifier().getKeyId());
    UserGroupInformation.getCurrentUser().addToken(token);

    scheduler.start();
    nodes.start();
    scheduler.registerApplicationMaster("127.0.0.1", -1, "");
    do {
      runContainer(label);
    } while (Math.min(masterKeys.size(), Math.min(nodeKeys.size(), containerKeys.size())) < keys);
    // The newest of its own tokens has yet to be used.
    runContainer(label);
    scheduler.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
    System.out.printf("keys: AM %s, NM %s, container %s%n", masterKeys, nodeKeys, containerKeys);
  }

  private static ApplicationId submit(YarnClient client) throws Exception {
    var submission = client.createApplication().getApplicationSubmissionContext();
    submission.setApplicationName("UnmanagedMaster");
    submission.setUnmanagedAM(true);
    submission.setAMContainerSpec(launchContext());
    ApplicationId app = client.submitApplication(submission);
    while (client.getApplicationAttempts(app).stream()
        .noneMatch(a -> a.getYarnApplicationAttemptState() == YarnApplicationAttemptState.LAUNCHED)) {
      Thread.sleep(100);
    }
    return app;
  }

  private void runContainer(String label) throws Exception {
    Resource size = Resource.newInstance(256, 1);
    var ask = new ContainerRequest(size, null, null, Priority.newInstance(1), true, label);
    scheduler.addContainerRequest(ask);
    Container running = null;
    while (true) {
      AllocateResponse reply = heartbeat();
      for (Container granted : reply.getAllocatedContainers()) {
        if (running != null) {
          scheduler.releaseAssignedContainer(granted.getId());
          continue;
        }
        running = granted;
        scheduler.removeContainerRequest(ask);
        containerKeys.add(
            UnmanagedMaster.<ContainerTokenIdentifier>identifier(granted.getContainerToken())
                .getMasterKeyId());
        nodes.startContainer(granted, launchContext("true"));
      }
      for (ContainerStatus ended : reply.getCompletedContainersStatuses()) {
        if (running != null && ended.getContainerId().equals(running.getId())) {
          if (ended.getExitStatus() != 0) {
            throw new IllegalStateException("a container failed: " + ended);
          }
          return;
        }
      }
    }
  }

  private AllocateResponse heartbeat() throws Exception {
    Thread.sleep(400);
    AllocateResponse reply = scheduler.allocate(0.5f);
    if (reply.getAMRMToken() != null) {
      masterKeys.add(
          UnmanagedMaster.<AMRMTokenIdentifier>identifier(reply.getAMRMToken()).getKeyId());
    }
    for (var token : reply.getNMTokens()) {
      nodeKeys.add(UnmanagedMaster.<NMTokenIdentifier>identifier(token.getToken()).getKeyId());
    }
    return reply;
  }

  private static <T extends TokenIdentifier> T identifier(Token token) throws Exception {
    return ConverterUtils.<T>convertFromYarn(token, (org.apache.hadoop.io.Text) null)
        .decodeIdentifier();
  }

  private static ContainerLaunchContext launchContext(String... command) {
    return ContainerLaunchContext.newInstance(
        Map.of(), Map.of(), List.of(command), Map.of(), null, Map.of());
  }
}
