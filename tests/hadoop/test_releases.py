"""A NodeManager, MapReduce and the `yarn` command of each other Hadoop release."""

import pytest

from support import jvm
from support.cluster import running_cluster
from support.jobs import WordCount
from support.labelled import queues
from support.managers import UNDER_TEST, Stock
from support.site import NM

OLD_NODE = {
    f"{NM}vmem-check-enabled": False,
    f"{NM}aux-services.mapreduce_shuffle.class": "org.apache.hadoop.mapred.ShuffleHandler",
}
ON_CORE = {
    "mapreduce.job.am.node-label-expression": "CORE",
    "mapreduce.job.node-label-expression": "CORE",
}
# CI runs the oldest release and the newest.
RELEASES = [
    pytest.param(it, marks=[pytest.mark.long] if it in jvm.OTHER_RELEASES[1:-1] else [])
    for it in jvm.OTHER_RELEASES
]


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.version)
def cluster(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(f"hadoop-{request.param.version}")
    with running_cluster(root, queues(), release=request.param) as cluster:
        # Java 8 takes no hosts file, and would ask DNS about any other address.
        host = "localhost" if request.param.java_home == jvm.JAVA8_HOME else None
        node = cluster.start_node("only", 4096, OLD_NODE, host)
        node.await_registration()
        cluster.await_node_state(node, "RUNNING")
        cluster.yarn("rmadmin", "-addToClusterNodeLabels", "CORE")
        cluster.yarn("rmadmin", "-replaceLabelsOnNode", f"{node.id}=CORE")
        yield cluster


def test_mapreduce_runs_and_is_reported(cluster):
    if UNDER_TEST is Stock and cluster.release.version.startswith("2.8."):
        pytest.skip("a NodeManager of 2.8 rejects the container tokens of stock 3.4")
    job = WordCount(cluster, 1, ON_CORE)
    attempt = f"{job.app.replace('application', 'appattempt')}_000001"
    job.await_state("RUNNING")
    containers = cluster.yarn("container", "-list", attempt).rows(r"container_\w+")
    assert f"{job.app.replace('application', 'container')}_01_000001" in containers
    job.succeed()
    assert job.counts() == job.expected
    assert job.placement() == ("only", {"only"})
    listed = cluster.yarn("application", "-list", "-appStates", "FINISHED")
    assert list(listed.rows(r"application_\w+")) == [job.app]


def test_an_application_is_moved_and_killed(cluster):
    # No node is in the default partition, so it waits.
    app = cluster.rest().submit("true", {})
    cluster.rest().await_state(app, "ACCEPTED")
    cluster.yarn("application", "-movetoqueue", app, "-queue", "batch")
    assert cluster.yarn("application", "-status", app).field("Queue") == "root.batch"
    cluster.yarn("application", "-kill", app)
    assert cluster.yarn("application", "-status", app).field("State") == "KILLED"


def test_nodes_labels_and_queues_are_shown(cluster):
    node = cluster.nodes["only"]
    report = cluster.yarn("node", "-status", node.id)
    assert (report.field("Memory-Capacity"), report.field("Node-Labels")) == ("4096MB", "CORE")
    assert "<CORE:exclusivity=true>" in cluster.yarn("cluster", "--list-node-labels").output
    cluster.apply_queues(queues(batch=25))
    assert float(cluster.yarn("queue", "-status", "batch").field("Capacity").rstrip("%")) == 25


def test_an_excluded_node_is_shut_down(cluster):
    node = cluster.nodes["only"]
    (cluster.conf / "excluded").write_text(node.host)
    cluster.yarn("rmadmin", "-refreshNodes")
    node.process.wait()
    assert "SHUTDOWN signal" in node.process.output
    cluster.await_node_state(node, "DECOMMISSIONED")
