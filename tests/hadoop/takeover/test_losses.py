"""What is lost during a move costs only itself."""

import os
import re
import shutil
import signal
import time

import pytest

from support.site import RM
from support.takeover.jobs import Puppet
from support.takeover.move import IMPORTING, LABEL, TOOK_OVER, epoch
from support.wait import PATIENCE_S, wait_until

pytestmark = [pytest.mark.long, pytest.mark.heddle_only]
PLACEMENT_WAIT = f"{RM}work-preserving-recovery.scheduling-wait-ms"
ON_LABEL = {"am-container-node-label-expression": LABEL}


def test_a_node_and_an_am_are_lost_in_the_gap(move):
    cluster = move.cluster
    doomed = cluster.start_node("doomed", 2048)
    move.begin("zookeeper")
    move.start_stock()
    move.await_nodes()
    move.label("doomed")
    survivor, loses_am, loses_node = Puppet(move), Puppet(move), Puppet(move, ON_LABEL)
    survivor.start_task()
    lost_task, orphan = survivor.start_task(LABEL), loses_am.start_task()
    loses_node.await_attempt(1)
    move.label(LABEL)
    [master] = set(move.running(loses_am.app)[loses_am.app].values()) - {orphan.pid}

    move.stock.stop()
    doomed.process.kill()
    os.killpg(master, signal.SIGKILL)
    lost_task.await_death()
    running = move.running(survivor.app)
    assert len(running[survivor.app]) == 2
    move.configure(
        {f"yarn.{it}.liveness-monitor.expiry-interval-ms": 30_000 for it in ["nm", "am"]}
    )
    move.take_over()

    def only_the_lost_are_missing():
        missing = move.succession()
        return missing["missing_nodes"] == [doomed.id] and missing["missing_masters"]

    masters = wait_until("the other nodes", only_the_lost_are_missing)
    assert any(loses_node.app.removeprefix("application") in it for it in masters)
    move.await_adoption(running)
    assert survivor.start_task(LABEL).host == cluster.nodes[LABEL].host
    loses_am.await_attempt(2)
    orphan.await_death()
    loses_node.await_attempt(2)
    move.await_end_of_move()
    for puppet in [survivor, loses_am, loses_node]:
        puppet.finish()


def importing_leader(heddle):
    """Once the labels, which come before the applications, are in the log."""
    logs = {replica: heddle.process(replica).output for replica in heddle.IDS}
    if all(any(words in log for log in logs.values()) for words in [IMPORTING, "added labels"]):
        roles = {replica: re.findall(r"role=(\w+)", log)[-1:] for replica, log in logs.items()}
        return next((replica for replica, role in roles.items() if role == ["leader"]), None)
    return None


def test_the_leader_is_killed_during_the_import(move):
    heddle = move.heddle
    move.begin("files")
    move.start_stock()
    move.await_nodes()
    # No node has the label, so these wait. Together they need many entries of the log.
    move.cluster.yarn("rmadmin", "-addToClusterNodeLabels", LABEL)
    waiting = {move.rest.submit(f"true {'x' * 400_000}", ON_LABEL) for _ in range(80)}
    puppet = Puppet(move)
    puppet.start_task()
    running = move.running(puppet.app)
    move.stock.stop()

    heddle.flags = {replica: ["--take-over"] for replica in heddle.IDS}
    heddle.launch(*heddle.IDS)
    # The import is too brief for the pauses of `wait_until`.
    deadline = time.monotonic() + PATIENCE_S
    while not (leader := importing_leader(heddle)):
        assert time.monotonic() < deadline, "no import began"
        os.sched_yield()
    logs = [heddle.process(replica) for replica in heddle.IDS]
    heddle.process(leader).send(signal.SIGKILL)
    heddle.kill(leader)
    assert not any(TOOK_OVER in log.output for log in logs), "the import ended before the kill"

    heddle.start()
    move.await_adoption(running)
    accepted = move.rest.get("apps?states=ACCEPTED")["apps"]["app"]
    assert sorted(it["id"] for it in accepted) == sorted(waiting)
    audited = [it["what"] for it in heddle.command("audit")["records"]]
    assert [audited.count(it) for it in [f"added labels {LABEL}", "took over from stock"]] == [1, 1]
    puppet.start_task()
    puppet.finish()


def test_the_leader_is_killed_during_adoption(move):
    late = move.cluster.nodes[LABEL]
    move.begin("zookeeper")
    move.start_stock()
    move.await_nodes()
    move.label(LABEL)
    early_am, late_am = Puppet(move), Puppet(move, ON_LABEL)
    early_am.start_task()
    ends, unwanted = early_am.start_task(LABEL), early_am.start_task(LABEL)
    late_am.start_task()
    move.stock.stop()
    early_am.end_task(ends, 7)
    running = move.running(early_am.app, late_am.app)
    del running[early_am.app][unwanted.container]
    move.configure({PLACEMENT_WAIT: 600_000})

    def awaits_the_late_node_alone():
        succession = move.succession()
        return (succession["stage"], succession["missing_nodes"]) == ("awaiting-nodes", [late.id])

    with late.process.frozen():
        move.take_over()
        wait_until("the other node", awaits_the_late_node_alone)
        # Nothing has told Heddle of this container yet, and a new leader must not forget it.
        early_am.give_back(unwanted)
        asked = early_am.ask()
        early_am.await_heartbeat()
        move.heddle.kill_leader()
        early_am.await_heartbeat()
        assert awaits_the_late_node_alone()
        assert not early_am.has_started(asked)

    granted = early_am.await_task(asked)
    running[early_am.app][granted.container] = granted.pid
    unwanted.await_death()
    assert early_am.await_exit(ends) == 7
    move.await_adoption(running)
    move.await_end_of_move()
    early_am.finish()
    late_am.finish()


def test_a_cluster_that_began_as_heddle_is_handed_back_from_one_replicas_data(move):
    heddle = move.heddle
    move.begin("zookeeper")
    heddle.start()
    move.await_nodes()
    move.label(LABEL)
    puppet = Puppet(move)
    first = puppet.start_task(LABEL)
    running = move.running(puppet.app)
    move.await_adoption(running)
    account = move.account(puppet.app)

    heddle.stop()
    for lost in ["rm1", "rm3"]:
        shutil.rmtree(heddle.data / lost)
    flags = ["--salvage", *heddle.place("rm2"), "--labels", move.new_label_folder()]
    move.configure(heddle.command("hand-back", *flags)["keys"])
    move.start_stock()
    move.await_adoption(running)
    assert move.account(puppet.app) == account
    assert move.labels() == {LABEL: LABEL}
    assert epoch(puppet.start_task().container) > epoch(first.container)
    puppet.finish()
