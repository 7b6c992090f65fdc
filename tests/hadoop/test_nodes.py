"""Labelling, resizing and decommissioning, on four nodes under Hadoop's default queue file."""

import pytest

from support.cluster import running_cluster
from support.jobs import Shell
from support.site import NM
from support.wait import wait_until


@pytest.fixture(scope="module")
def four_nodes(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("four-nodes")) as cluster:
        cluster.add_nodes({f"n{number}": 4096 for number in range(1, 5)})
        yield cluster


@pytest.fixture
def cluster(four_nodes):
    yield four_nodes
    four_nodes.kill_applications()


def exclude(cluster, node, *flags):
    with (cluster.conf / "excluded").open("a") as file:
        print(node.host, file=file)
    cluster.yarn("rmadmin", "-refreshNodes", *flags)


@pytest.mark.fails_on_stock("the queue has no share of a new label")
def test_a_job_starts_on_a_new_label_with_no_change_to_the_queues(cluster):
    cluster.yarn("rmadmin", "-addToClusterNodeLabels", "my-label(exclusive=false)")
    mappings = " ".join(f"{cluster.nodes[name].host}=my-label" for name in ["n1", "n2"])
    cluster.yarn("rmadmin", "-replaceLabelsOnNode", mappings)
    job = Shell(cluster, "-node_label_expression", "my-label", "-num_containers", 3)
    job.await_state("FINISHED")
    job.succeed()
    master, tasks = job.placement()
    assert {master, *tasks} <= {"n1", "n2"}
    assert len(list(job.directory.glob("started.*"))) == 3


@pytest.mark.heddle_only
def test_a_rule_labels_a_node_as_it_registers(cluster):
    heddle = cluster.manager
    cluster.yarn("rmadmin", "-addToClusterNodeLabels", "CORE,TASK")
    heddle.command("label", "rule", "add", "spot", "--attribute", "market=spot", "--label", "TASK")
    reports = {
        f"{NM}node-labels.provider": "config",
        f"{NM}node-labels.provider.configured-node-partition": "CORE",
        f"{NM}node-attributes.provider": "config",
        f"{NM}node-attributes.provider.configured-node-attributes": "market,STRING,spot",
    }
    node = cluster.start_node("spot", 4096, reports)

    def first_sighting(replica):
        def listed():
            nodes = heddle.command("--replica", replica, "node", "list")["nodes"]
            return next((entry for entry in nodes if entry["id"] == node.id), None)

        return node.process.wait_for(f"sighting by {replica}", listed)

    for replica in heddle.IDS:
        seen = first_sighting(replica)
        labels = [seen[key] for key in ["label", "label_source", "reported_label"]]
        assert labels == ["TASK", "rule", "CORE"]
        assert cluster.yarn("node", "-status", node.id, via=replica).field("Node-Labels") == "TASK"

    node.await_registration()
    node.process.terminate()
    cluster.await_node_state(node, "SHUTDOWN")


def test_update_node_resource(cluster):
    node = cluster.nodes["n3"]
    cluster.yarn("rmadmin", "-updateNodeResource", node.id, 2048, 3)

    def size():
        report = cluster.yarn("node", "-status", node.id)
        return report.field("Memory-Capacity"), report.field("CPU-Capacity")

    wait_until("the new size", lambda: size() == ("2048MB", "3 vcores"))


def test_a_node_drains_and_then_exits(cluster):
    job = Shell(cluster, held=True)
    host, _ = job.await_task()
    [node] = [node for node in cluster.nodes.values() if node.host == host]
    excluded_before = (cluster.conf / "excluded").read_text()

    exclude(cluster, node, "-g", 600, "-server")
    cluster.await_node_state(node, "DECOMMISSIONING")
    (cluster.conf / "excluded").write_text(excluded_before)
    cluster.yarn("rmadmin", "-refreshNodes", "-g", 600, "-server")
    cluster.await_node_state(node, "RUNNING")

    exclude(cluster, node, "-g", 600, "-server")
    cluster.await_node_state(node, "DECOMMISSIONING")
    job.release()
    job.succeed()
    assert len(list(job.directory.glob("started.*"))) == 1
    waited = cluster.yarn("rmadmin", "-refreshNodes", "-g", 600, "-client")
    assert "Graceful decommissioning completed" in waited.output
    assert cluster.node_states()[node.id] == "DECOMMISSIONED"
    node.process.wait()


def test_an_excluded_node_is_shut_down_at_once(cluster):
    states = cluster.node_states()
    node = next(node for node in cluster.nodes.values() if states[node.id] == "RUNNING")
    exclude(cluster, node)
    node.process.wait()
    assert "Received SHUTDOWN signal" in node.process.output
    assert cluster.node_states() == {**states, node.id: "DECOMMISSIONED"}
