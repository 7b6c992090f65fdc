"""The rehearsal, and each reason not to move. None of them harms a job or stock's store."""

import pytest

from support import site
from support.process import is_running
from support.site import RM
from support.takeover.jobs import Puppet
from support.takeover.move import IMPORTING, QUEUES

pytestmark = [pytest.mark.long, pytest.mark.heddle_only]
ONE_QUEUE = {**QUEUES, "root.queues": "default", "root.default.capacity": 100}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_site_without_recovery_is_told_how_to_turn_it_on(move):
    move.begin("files", {f"{RM}recovery.enabled": False})
    result = move.attempt("preflight", move.cluster.conf, "--store")
    assert result.returncode == 1
    assert f"{RM}recovery.enabled" in result.stdout + result.stderr
    assert f"{RM}recovery.enabled" in move.refusal()


def test_an_active_stock_and_an_application_that_cannot_move_are_refused(move):
    move.begin("zookeeper")
    move.start_stock()
    move.await_nodes()
    moves, stays = Puppet(move), Puppet(move, {"queue": "batch"})
    ended = move.rest.submit("exit 3", {"max-app-attempts": 1})
    moves.start_task()
    left = stays.start_task()
    move.rest.await_state(ended, "FAILED")
    running = move.running(moves.app)

    store = move.rehearse()
    assert move.store.name in store["location"]
    assert (store["active_manager"], store["finished"]) == ("rm1", 1)
    assert (store["moving"], store["staying"]) == ([moves.app, stays.app], [])
    # The third replica's ports are its own, so only the election's lock can stop it.
    assert "active" in move.refusal("rm3")

    move.stock.stop()
    site.write_queues(move.cluster.conf, ONE_QUEUE)
    store = move.rehearse()
    assert (store["active_manager"], store["moving"]) == (None, [moves.app])
    [staying] = store["staying"]
    assert staying["application"] == stays.app
    assert "batch" in staying["reason"]
    assert stays.app in move.refusal()
    assert is_running(left.pid)

    move.take_over("--leave-behind", stays.app)
    move.await_adoption(running)
    move.rest.await_state(stays.app, "KILLED")
    left.await_death()
    moves.finish()


def test_a_damaged_record_is_named_and_the_move_succeeds_once_it_is_mended(move):
    move.begin("files")
    move.start_stock()
    move.await_nodes()
    puppet = Puppet(move)
    puppet.start_task()
    running = move.running(puppet.app)
    move.stock.stop()
    intact = contents(move.store)

    [record] = [path for path in intact if path.name == puppet.app]
    record.write_bytes(intact[record][: len(intact[record]) // 2])
    result = move.attempt("preflight", move.cluster.conf, "--store")
    assert result.returncode == 1
    assert puppet.app in result.stdout + result.stderr
    assert puppet.app in move.refusal()

    record.write_bytes(intact[record])
    move.take_over()
    move.await_adoption(running)
    assert contents(move.store) == intact

    # The store still says that it runs, which a second import would believe.
    puppet.finish()
    move.heddle.stop()
    move.heddle.start()
    move.rest.await_state(puppet.app, "FINISHED")
    assert move.heddle.process("rm1").output.count(IMPORTING) == 1


def test_a_hand_back_is_cancelled(move):
    heddle = move.heddle
    move.begin("files")
    heddle.start()
    move.await_nodes()
    puppet = Puppet(move)
    ends = puppet.start_task()

    heddle.command("hand-back", "--labels", move.new_label_folder())
    for replica in ["rm1", "rm2"]:
        assert "standby" in move.cluster.yarn("rmadmin", "-getServiceState", replica).output
    puppet.end_task(ends, 7)
    running = move.running(puppet.app)
    heddle.command("hand-back", "--cancel")
    # A hand-back can interrupt an adoption, so the leader first sees that none is left to finish.
    move.await_end_of_move()
    assert puppet.await_exit(ends) == 7
    move.await_adoption(running)
    puppet.start_task()
    puppet.finish()
