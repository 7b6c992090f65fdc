"""Jobs finish on their first attempt, and nobody notices, while the leader is killed twice."""

import pytest

from support.jobs import Spark, WordCount
from support.managers import Heddle

pytestmark = pytest.mark.fails_on_stock("its NodeManagers and AMs register again")

# What the stock clients log before they register again.
RESYNC = "out of sync with ResourceManager"


@pytest.fixture(autouse=True)
def _lead_from_the_first_replica(cluster):
    """Clients try the first replica first, so this makes the first kill cut their connections."""
    manager = cluster.manager
    if isinstance(manager, Heddle) and manager.leader() != "rm1":
        cluster.yarn("rmadmin", "-transitionToActive", "--forcemanual", "--forceactive", "rm1")
        assert manager.leader() == "rm1"


def assert_nobody_noticed(cluster, job, registration):
    master_log = job.master_log()
    assert master_log.count(registration) == 1
    assert RESYNC not in master_log
    for label in ["CORE", "TASK", "SMALL"]:
        node = cluster.nodes[label]
        assert (node.registrations, RESYNC in node.process.output) == (1, False), label
        assert cluster.node_states()[node.id] == "RUNNING"


def test_spark_in_cluster_mode(cluster):
    job = Spark(cluster, "cluster")
    # First while it asks for its executor, and then while that runs a task.
    job.await_state("RUNNING")
    cluster.manager.kill_leader()
    job.await_task()
    cluster.manager.kill_leader()
    job.release()

    job.succeed()
    job.check_result()
    assert job.placement() == ("CORE", {"TASK"})
    assert len(cluster.nodes["TASK"].containers(job.app)) == 1
    assert_nobody_noticed(cluster, job, "Registering the ApplicationMaster")


def test_mapreduce(cluster, tmp_path):
    # With these options a JVM creates the file as it starts, and waits until that is removed.
    pause = "-Xmx400m -XX:+PauseAtStartup -XX:PauseAtStartupFile="
    gates = {phase: tmp_path / phase for phase in ["map", "reduce"]}
    settings = {
        "mapreduce.job.am.node-label-expression": "CORE",
        "mapreduce.job.node-label-expression": "TASK",
        **{f"mapreduce.{phase}.java.opts": f"{pause}{gate}" for phase, gate in gates.items()},
    }
    job = WordCount(cluster, 1, settings)
    for phase, gate in gates.items():
        job.client.wait_for(f"{phase} task", gate.exists)
        cluster.manager.kill_leader()
        gate.unlink()

    job.succeed()
    assert job.counts() == job.expected
    assert job.placement() == ("CORE", {"TASK"})
    assert len(cluster.nodes["TASK"].containers(job.app)) == 2
    assert_nobody_noticed(cluster, job, "maxContainerCapability")
