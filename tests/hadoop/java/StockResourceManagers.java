import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.concurrent.CountDownLatch;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.event.AbstractEvent;
import org.apache.hadoop.yarn.event.AsyncDispatcher;
import org.apache.hadoop.yarn.event.Dispatcher;
import org.apache.hadoop.yarn.event.Event;
import org.apache.hadoop.yarn.event.EventHandler;
import org.apache.hadoop.yarn.server.resourcemanager.RMServerUtils;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CSQueue;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.LeafQueue;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.SchedulerEvent;
import org.apache.hadoop.yarn.util.RackResolver;
import org.apache.hadoop.yarn.util.resource.ResourceUtils;
import org.apache.log4j.ConsoleAppender;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;
import org.apache.log4j.SimpleLayout;

/**
 * Runs Hadoop's own ResourceManager for the differential test, one after another in one JVM.
 *
 * <p>Each line of input is a command, with tabs between its words, and gets one line in reply:
 *
 * <pre>
 * start DIR                    on the configuration in DIR; "ok", or "refused" and why
 * drain                        "ok" once every event has been handled
 * app FIGURE ID                a figure that no protocol reports
 * queue FIGURE NAME PARTITION  likewise
 * stop                         "ok"
 * </pre>
 */
public class StockResourceManagers {
  private static Stock manager;

  public static void main(String[] arguments) {
    Logger.getRootLogger().removeAllAppenders();
    Logger.getRootLogger().addAppender(new ConsoleAppender(new SimpleLayout(), "System.err"));
    Logger.getRootLogger().setLevel(Level.toLevel(System.getProperty("log"), Level.WARN));
    // Lets each ResourceManager register the same metrics again.
    DefaultMetricsSystem.setMiniClusterMode(true);
    try (BufferedReader input = new BufferedReader(new InputStreamReader(System.in))) {
      for (String line; (line = input.readLine()) != null; ) {
        System.out.println(obey(line.split("\t", -1)));
      }
    } catch (Throwable error) {
      error.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  private static Object obey(String[] words) throws Exception {
    switch (words[0]) {
      case "start":
        return start(new File(words[1]));
      case "drain":
        manager.drain();
        return "ok";
      case "app":
        return appFigure(words[1], ApplicationId.fromString(words[2]));
      case "queue":
        CapacityScheduler scheduler = (CapacityScheduler) manager.getResourceScheduler();
        return queueFigure(words[1], scheduler.getQueue(words[2]), words[3]);
      case "stop":
        manager.stop();
        return "ok";
      default:
        throw new IllegalArgumentException("unknown command " + words[0]);
    }
  }

  private static String start(File dir) throws Exception {
    // Hadoop finds its files on the class path, and the threads that it starts inherit this one.
    var folder = new URLClassLoader(new URL[] {dir.toURI().toURL()});
    Thread.currentThread().setContextClassLoader(folder);
    YarnConfiguration conf = new YarnConfiguration();
    conf.set("yarn.node-labels.fs-store.root-dir", new File(dir, "labels").toURI().toString());
    conf.set("yarn.node-attribute.fs-store.root-dir", new File(dir, "attrs").toURI().toString());
    conf.set("hadoop.security.group.mapping", "org.apache.hadoop.security.NullGroupsMapping");
    // For its first ten seconds stock allows requests that are larger than any node.
    conf.set("yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms", "0");
    conf.set("yarn.resourcemanager.client.thread-count", "2");
    conf.set("yarn.resourcemanager.scheduler.client.thread-count", "2");
    conf.set("yarn.resourcemanager.resource-tracker.client.thread-count", "2");

    // What the last ResourceManager left in static fields.
    QueueMetrics.clearQueueMetrics();
    FieldUtils.writeStaticField(RackResolver.class, "initCalled", false, true);
    ResourceUtils.resetResourceTypes(conf);

    manager = new Stock();
    try {
      manager.init(conf);
    } catch (RuntimeException refusal) {
      return "refused " + ExceptionUtils.getRootCauseMessage(refusal).replace('\n', ' ');
    }
    manager.start();
    return "ok";
  }

  private static Object appFigure(String figure, ApplicationId id) {
    if (!figure.equals("am_applicable_nodes")) {
      throw new IllegalArgumentException("unknown figure " + figure);
    }
    var requests = manager.getRMContext().getRMApps().get(id).getAMResourceRequests();
    return RMServerUtils.getApplicableNodeCountForAM(
        manager.getRMContext(), manager.getConfig(), requests);
  }

  private static Object queueFigure(String figure, CSQueue queue, String partition) {
    return switch (figure) {
      case "used_mb" -> queue.getQueueResourceUsage().getUsed(partition).getMemorySize();
      case "pending_mb" -> queue.getQueueResourceUsage().getPending(partition).getMemorySize();
      case "active_apps" -> ((LeafQueue) queue).getNumActiveApplications();
      case "pending_apps" -> ((LeafQueue) queue).getNumPendingApplications();
      case "am_limit_mb" ->
          ((LeafQueue) queue).calculateAndGetAMResourceLimitPerPartition(partition).getMemorySize();
      default -> throw new IllegalArgumentException("unknown figure " + figure);
    };
  }

  /** Stock, without its web server, and with a way to tell that it has caught up. */
  private static class Stock extends ResourceManager {
    private volatile long handled;
    private AsyncDispatcher events;
    private AsyncDispatcher storeEvents;

    @Override
    protected void startWepApp() {}

    @Override
    protected Dispatcher createDispatcher() {
      events =
          new AsyncDispatcher() {
            @Override
            @SuppressWarnings("rawtypes")
            protected void dispatch(Event event) {
              super.dispatch(event);
              if (!(event instanceof Marker)) {
                handled++;
              }
            }
          };
      return events;
    }

    /** The scheduler's events share the main queue, so that their order is repeatable. */
    @Override
    protected EventHandler<SchedulerEvent> createSchedulerEventDispatcher() {
      return event -> scheduler.handle(event);
    }

    @Override
    protected void serviceStart() throws Exception {
      super.serviceStart();
      storeEvents =
          (AsyncDispatcher) FieldUtils.readField(rmContext.getStateStore(), "dispatcher", true);
      EventHandler<Marker> signal = marker -> marker.reached.countDown();
      events.register(Marker.Type.class, signal);
      storeEvents.register(Marker.Type.class, signal);
    }

    void drain() throws InterruptedException {
      long before;
      do {
        before = handled;
        new Marker().passThrough(storeEvents);
        new Marker().passThrough(events);
      } while (handled != before);
    }
  }

  private static class Marker extends AbstractEvent<Marker.Type> {
    enum Type {
      MARKER
    }

    final CountDownLatch reached = new CountDownLatch(1);

    Marker() {
      super(Type.MARKER);
    }

    void passThrough(AsyncDispatcher queue) throws InterruptedException {
      queue.getEventHandler().handle(this);
      reached.await();
    }
  }
}
