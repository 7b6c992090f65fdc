"""What operators' tools read and change of one NodeManager: its figures, size and attributes."""

import json
import re
import time
from datetime import datetime
from http.client import HTTPConnection

import pytest

from support import jvm, site
from support.cluster import running_cluster
from support.jobs import Shell
from support.process import is_running
from support.site import NM
from support.wait import PATIENCE_S, wait_until

OFFERED_MB, LISTED_MB = 8192, 4096
NODE = {
    f"{NM}node-attributes.provider": "config",
    f"{NM}node-attributes.provider.configured-node-attributes": "market,STRING,spot",
    f"{NM}resource-monitor.interval-ms": 500,
}


def list_sizes(cluster, sizes):
    listed = {"nodes": ",".join(sizes)}
    for node, (memory_mb, vcores) in sizes.items():
        listed |= {f"{node}.memory": memory_mb, f"{node}.vcores": vcores}
    keys = {f"yarn.resource.dynamic.{key}": value for key, value in listed.items()}
    site.write(cluster.conf / "dynamic-resources.xml", keys)


@pytest.fixture(scope="module")
def one_node(tmp_path_factory):
    queues = {**site.STOCK_QUEUES, "maximum-am-resource-percent": 1}
    with running_cluster(tmp_path_factory.mktemp("one-node"), queues, started=False) as cluster:
        node = cluster.start_node("only", OFFERED_MB, NODE)
        list_sizes(cluster, {node.id: (LISTED_MB, 4)})
        cluster.manager.start()
        node.await_registration()
        cluster.await_node_state(node, "RUNNING")
        yield cluster


@pytest.fixture
def cluster(one_node):
    yield one_node
    one_node.kill_applications()


@pytest.fixture
def node(cluster):
    return cluster.nodes["only"]


def own_size(cluster, node):
    """The size that the NodeManager itself takes for its own."""
    address = cluster.yarn("node", "-status", node.id).field("Node-Http-Address")
    connection = HTTPConnection(address, timeout=PATIENCE_S)
    try:
        connection.request("GET", "/ws/v1/node/info", headers={"Accept": "application/json"})
        info = json.load(connection.getresponse())["nodeInfo"]
    finally:
        connection.close()
    return info["totalPmemAllocatedContainersMB"], info["totalVCoresAllocatedContainers"]


def await_size(cluster, node, memory_mb, vcores):
    def is_scheduled():
        report = cluster.yarn("node", "-status", node.id)
        size = report.field("Memory-Capacity"), report.field("CPU-Capacity")
        return size == (f"{memory_mb}MB", f"{vcores} vcores")

    wait_until("the ResourceManager's size", is_scheduled)
    wait_until("the NodeManager's size", lambda: own_size(cluster, node) == (memory_mb, vcores))


def test_node_status_has_utilisation_and_the_last_health_update(cluster, node, replica):
    def measured():
        report = cluster.yarn("node", "-status", node.id, via=replica)
        used = re.match(r"PMem:(\d+) MB", report.field("Resource Utilization by Node"))
        return report if used and int(used[1]) > 0 else None

    report = wait_until("a measurement", measured)
    assert report.field("Resource Utilization by Containers").startswith("PMem:0 MB")
    day = datetime.strptime(report.field("Last-Health-Update").split()[1], "%d/%b/%y")
    assert abs((datetime.now() - day).days) <= 1


def test_dynamic_resources_cap_a_node_and_are_refreshed(cluster, node):
    await_size(cluster, node, LISTED_MB, 4)
    list_sizes(cluster, {node.id: (3072, 3)})
    cluster.yarn("rmadmin", "-refreshNodesResources")
    await_size(cluster, node, 3072, 3)

    list_sizes(cluster, {})
    cluster.yarn("rmadmin", "-refreshNodesResources")
    await_size(cluster, node, 3072, 3)


def test_a_node_is_resized_to_nothing_and_back(cluster, node):
    job = Shell(cluster, held=True)
    _, task = job.await_task()
    cluster.yarn("rmadmin", "-updateNodeResource", node.id, 0, 0)
    await_size(cluster, node, 0, 0)
    assert is_running(task)
    job.release()
    job.succeed()
    cluster.yarn("rmadmin", "-updateNodeResource", node.id, LISTED_MB, 4)
    await_size(cluster, node, LISTED_MB, 4)


def test_an_overcommit_timeout_kills_the_task_and_spares_the_am(cluster, node):
    job, timeout_s = Shell(cluster, held=True), 3
    _, task = job.await_task()
    began = time.monotonic()
    cluster.yarn("rmadmin", "-updateNodeResource", node.id, 256, 1, timeout_s * 1000)
    wait_until("the task to be killed", lambda: not is_running(task))
    assert time.monotonic() - began >= timeout_s
    job.await_state("FINISHED")
    app = cluster.rest().get(f"apps/{job.app}")["app"]
    assert (app["numNonAMContainerPreempted"], app["numAMContainerPreempted"]) == (1, 0)
    cluster.yarn("rmadmin", "-updateNodeResource", node.id, LISTED_MB, 4)


def top(cluster):
    """The counts of applications on the first screen of `yarn top`, and that screen."""
    main = "org.apache.hadoop.yarn.client.cli.TopCLI"
    command = jvm.hadoop_command(cluster.conf, main, "-cols", 200, "-rows", 30)
    process = cluster.run(command, cluster.scratch("top") / "top.log", {"TERM": "xterm"})
    process.wait_for("a screen", lambda: "APPLICATIONID" in process.output)
    process.kill()
    line = re.search(r"Queue\(s\) Applications: (.*)", process.output)[1]
    return {word: int(count) for count, word in re.findall(r"(-?\d+) (\w+)", line)}, process.output


def test_top_counts_applications(cluster):
    before, _ = top(cluster)
    rest = cluster.rest()
    running, killed = (rest.submit("sleep 600", {}) for _ in range(2))
    rest.await_state(rest.submit("false", {"max-app-attempts": 1}), "FAILED")
    cluster.yarn("application", "-kill", killed)
    wait_until("an AM", lambda: rest.get(f"apps/{running}")["app"]["runningContainers"] == 1)

    after, screen = top(cluster)
    gained = {word: count - before[word] for word, count in after.items()}
    counts = {"submitted": 3, "running": 1, "pending": 0, "completed": 0, "killed": 1, "failed": 1}
    assert gained == counts
    assert "Containers: 1 allocated, 0 pending, 0 reserved" in screen
    assert not re.search(r" -\d+ (available|allocated|pending|reserved)", screen)


def attributes_of(cluster, host, via=None):
    shown = cluster.yarn("nodeattributes", "-nodestoattributes", "-nodes", host, via=via)
    return {key: cells[1] for key, cells in shown.rows(r".+\.yarn\.io/.+").items()}


def test_attributes_are_reported_mapped_and_removed(cluster, node, replica):
    def yarn(*args):
        return cluster.yarn("nodeattributes", *args, via=replica)

    reported = {"nm.yarn.io/market": "spot"}
    assert attributes_of(cluster, node.host, replica) == reported

    yarn("-add", f"{node.host}:disk=ssd,gpu elsewhere:disk(STRING)=hdd")
    mapped = {"rm.yarn.io/disk": "ssd", "rm.yarn.io/gpu": ""}
    assert attributes_of(cluster, node.host) == reported | mapped
    assert set(yarn("-list").rows(r".+/.+")) == {*reported, *mapped}
    listed = cluster.yarn("cluster", "-lna", via=replica).output
    assert set(re.findall(r"\w+\.yarn\.io/\w+", listed)) == {*reported, *mapped}
    disks = yarn("-attributestonodes", "-attributes", "rm.yarn.io/disk")
    assert disks.rows(r"elsewhere|[\d.]+") == {node.host: ["ssd"], "elsewhere": ["hdd"]}
    assert "rm.yarn.io/disk(STRING)=ssd" in cluster.yarn("node", "-status", node.id).output

    yarn("-replace", f"{node.host}:os=linux", "-failOnUnknownNodes")
    assert attributes_of(cluster, node.host) == reported | {"rm.yarn.io/os": "linux"}
    yarn("-remove", f"{node.host}:os elsewhere:disk")
    assert set(yarn("-list").rows(r".+/.+")) == set(reported)


@pytest.mark.parametrize(
    "args",
    [
        ["-add", "HOST:disk=ssd nowhere:disk=ssd", "-failOnUnknownNodes"],
        ["-add", "HOST:disk=ssd,_odd=1"],
        ["-add", "HOST:disk=s/d"],
        ["-remove", "HOST:market"],
    ],
    ids=["unknown host", "bad name", "bad value", "not mapped"],
)
def test_a_bad_mapping_changes_nothing(cluster, node, args):
    refused = cluster.yarn.attempt(
        "nodeattributes", *(it.replace("HOST", node.host) for it in args)
    )
    assert refused.status != 0
    assert "YarnException" in refused.output
    assert attributes_of(cluster, node.host) == {"nm.yarn.io/market": "spot"}


@pytest.mark.fails_on_stock("it skips a host that is given no attributes")
def test_replacing_with_nothing_removes_what_is_mapped(cluster):
    cluster.yarn("nodeattributes", "-add", "emptied:disk=ssd")
    cluster.yarn("nodeattributes", "-replace", "emptied:")
    assert attributes_of(cluster, "emptied") == {}


def test_mapped_attributes_outlast_the_leader(cluster):
    cluster.yarn("nodeattributes", "-add", "spare:disk=ssd")
    cluster.manager.kill_leader()
    assert attributes_of(cluster, "spare") == {"rm.yarn.io/disk": "ssd"}
    cluster.yarn("nodeattributes", "-remove", "spare:disk")
