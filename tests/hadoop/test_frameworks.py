"""Frameworks that run for long: through the loss of the leader, and of their own AM."""

import os
import shlex
import signal
import time
from functools import partial

from playwright.sync_api import expect

from support import jvm, labelled
from support.browser import browsing, open_masters_page
from support.frameworks import Flink, Tez
from support.managers import Heddle
from support.process import is_running
from support.wait import wait_until


def test_flink_survives_the_loss_of_the_leader(cluster):
    job = Flink(cluster)
    job.await_state("RUNNING")
    cluster.manager.kill_leader()
    wait_until("its task", (job.directory / "started").exists)
    if isinstance(cluster.manager, Heddle):
        with browsing() as page:
            errors = open_masters_page(page, f"http://{cluster.rest().address}/proxy/{job.app}/")
            # Its script fetches the list of jobs.
            expect(page.locator("flink-job-list").first).to_contain_text("RUNNING")
            assert not errors
    cluster.manager.kill_leader()
    (job.directory / "released").touch()

    job.succeed()
    assert (job.directory / "result").read_text() == "500500"
    assert job.placement() == ("CORE", {"TASK"})
    assert len(cluster.nodes["TASK"].containers(job.app)) == 1


def test_a_tez_session_survives_the_loss_of_the_leader(cluster):
    cluster.apply_queues(
        {**labelled.queues(), "root.default.default-node-label-expression": "TASK"}
    )
    try:
        job = Tez(cluster)
        job.await_file("started.first")
        cluster.manager.kill_leader()
        (job.directory / "released").touch()
        job.succeed()
    finally:
        cluster.apply_queues(labelled.queues())
    assert (job.directory / "started.second").exists()
    assert job.placement() == ("TASK", {"TASK"})


def test_a_killed_am_regains_its_container_and_old_failures_stop_counting(cluster):
    directory, rest, validity_ms = cluster.scratch("keeper"), cluster.rest(), 1000
    command = shlex.join(jvm.hadoop_command(cluster.conf, "Keeper", directory, "TASK"))
    fields = {
        "am-container-node-label-expression": "CORE",
        "keep-containers-across-application-attempts": True,
        "max-app-attempts": 2,
        "attempt-failures-validity-interval": validity_ms,
    }
    app = rest.submit(f"exec {command} 2><LOG_DIR>/stderr", fields)

    def attempt(number):
        path = directory / f"attempt.{number}"
        wait_until(f"attempt {number}", path.exists)
        pid, container = path.read_text().split()
        return int(pid), container

    def attempts():
        return rest.get(f"apps/{app}/appattempts")["appAttempts"]["appAttempt"]

    pid, container = attempt(1)
    # Only a container that is known to run is kept, which takes a heartbeat of its node.
    if isinstance(cluster.manager, Heddle):
        shown = partial(cluster.manager.command, "app", "show", app)
        wait_until("the task", lambda: all(it["running"] for it in shown()["containers"]))
    else:
        seen = f"{container} Container Transitioned from ACQUIRED to RUNNING"
        wait_until("the task", lambda: seen in (cluster.root / "rm.log").read_text())
    os.kill(pid, signal.SIGKILL)
    pid, inherited = attempt(2)
    assert inherited == container

    forgiven_ms = attempts()[0]["finishedTime"] + validity_ms
    wait_until("the first failure to be old", lambda: time.time() * 1000 > forgiven_ms)
    os.kill(pid, signal.SIGKILL)
    assert attempt(3)[1] == container
    assert is_running(int((directory / "task").read_text()))
    assert len(cluster.nodes["TASK"].containers(app)) == 1
