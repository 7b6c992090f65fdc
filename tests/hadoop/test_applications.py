"""How applications start and end."""

import re

from support import jvm, labelled
from support.jobs import Job, Shell
from support.managers import Heddle
from support.process import is_running
from support.wait import wait_until


def test_kill_ends_the_containers(cluster):
    job = Shell(cluster, "-node_label_expression", "TASK", held=True)
    _, pid = job.await_task()
    cluster.yarn("application", "-kill", job.app, via=cluster.manager.IDS[-1])
    assert job.report().field("Final-State") == "KILLED"
    assert job.client.wait() != 0
    wait_until("the task to be killed", lambda: not is_running(pid))

    def used():
        return cluster.yarn("node", "-status", cluster.nodes["TASK"].id).field("Memory-Used")

    wait_until("the node to be empty", lambda: used() == "0MB")
    files = cluster.root / "TASK/local/usercache"
    wait_until("its files to be removed", lambda: not any(files.glob(f"*/appcache/{job.app}")))


def test_a_container_is_signalled_and_an_attempt_is_failed(cluster):
    job = Shell(cluster, "-node_label_expression", "TASK", "-num_containers", 2, held=True)
    job.client.wait_for("two tasks", lambda: len(list(job.directory.glob("started.*"))) == 2)
    signalled, other = job.directory.glob("started.*")
    pids = [int(path.read_text()) for path in (signalled, other)]
    cluster.yarn("container", "-signal", signalled.suffix[1:], "FORCEFUL_SHUTDOWN")
    wait_until("the task to be killed", lambda: not is_running(pids[0]))
    assert is_running(pids[1])

    def attempts():
        rows = cluster.yarn("applicationattempt", "-list", job.app).rows(r"appattempt_\w+")
        return {attempt: cells[0] for attempt, cells in rows.items()}

    [first] = attempts()
    cluster.yarn("applicationattempt", "-fail", first)
    wait_until("a second attempt", lambda: len(attempts()) == 2)
    assert attempts()[first] == "FAILED"
    wait_until("the other task to be killed", lambda: not is_running(pids[1]))


def test_an_application_is_killed_at_the_end_of_its_lifetime(cluster):
    job = Shell(cluster, "-node_label_expression", "TASK", held=True)
    _, pid = job.await_task()
    cluster.yarn("application", "-appId", job.app, "-updateLifetime", 3600)
    assert 3000 < int(re.findall(r"RemainingTime : (\d+)", job.report().output)[0]) <= 3600
    cluster.yarn("application", "-appId", job.app, "-updateLifetime", 2)
    assert "lifetime" in job.await_state("KILLED").field("Diagnostics").lower()
    wait_until("the task to be killed", lambda: not is_running(pid))


def test_a_job_with_no_share_of_its_label_starts_once_the_queues_are_corrected(cluster):
    job = Shell(cluster, "-queue", "batch", "-node_label_expression", "SMALL")
    job.await_state("ACCEPTED")
    # Stock's fields, to which Heddle adds the key to set.
    expected = ["AM Partition = SMALL"]
    if isinstance(cluster.manager, Heddle):
        expected.append("root.batch.accessible-node-labels.SMALL.capacity")
    job.client.wait_for(f"{expected}", lambda: all(e in job.report().output for e in expected))
    assert not cluster.nodes["SMALL"].containers(job.app)
    try:
        cluster.apply_queues(labelled.queues(batch_on_small=50))
        job.succeed()
    finally:
        cluster.apply_queues(labelled.queues())
    assert job.placement() == ("SMALL", {"SMALL"})


def test_an_unmanaged_master_runs_containers(cluster):
    command = jvm.hadoop_command(cluster.conf, "UnmanagedMaster", "TASK", 1)
    job = Job(cluster, cluster.scratch("unmanaged"), command)
    job.succeed()
    assert job.report().field("Unmanaged Application") == "true"
    assert {name for name, node in cluster.nodes.items() if node.containers(job.app)} == {"TASK"}
