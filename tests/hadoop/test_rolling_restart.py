"""A rolling restart by the manual never makes a client with stock's retry settings sleep."""

import subprocess

import pytest

from support import jvm
from support.cluster import running_cluster

pytestmark = pytest.mark.heddle_only

# A client that needs a second retry first sleeps for at least this long.
SHORTEST_SLEEP_MS = 15_000
# Stock's 10 s would only make each wait longer. This must outlast a restart, or the test is idle.
IDLE = {"ipc.client.connection.maxidletime": 4000}


def test_a_client_that_was_idle_through_one_restart_is_served_during_the_next(
    tmp_path, record_property
):
    with running_cluster(tmp_path, settings=IDLE) as cluster:
        manager = cluster.manager
        with subprocess.Popen(
            jvm.hadoop_command(cluster.conf, "Caller"),
            env=jvm.environment(cluster.conf),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as client:

            def call_ms():
                print(file=client.stdin, flush=True)
                return int(next(it for it in client.stdout if it.startswith("took ")).split()[1])

            call_ms()
            times_ms = []
            for replica in manager.IDS:
                manager.terminate(replica)
                # The client has yet to learn that its connection to the first replica is dead.
                if replica != manager.IDS[0]:
                    times_ms.append(call_ms())
                manager.start()
                if replica != manager.IDS[-1]:
                    manager.command("replica", "wait")
    record_property("calls during a rolling restart, in ms", times_ms)
    assert max(times_ms) < SHORTEST_SLEEP_MS
