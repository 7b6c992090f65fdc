"""Spark, MapReduce and Flink go from a stock pair to Heddle and back, together."""

from playwright.sync_api import expect

from support.browser import browsing
from support.managers import UNDER_TEST, Stock
from support.takeover.jobs import GrowingFlink, GrowingMapReduce, GrowingSpark, Puppet
from support.takeover.move import LABEL, epoch, moving_site


def take_over_in_view(move, node, puppet):
    """The overview names a node and an AM that are late, until they have returned."""
    if UNDER_TEST is Stock:
        move.take_over()
        return
    with browsing() as page:
        progress = page.locator("#move")
        with node.process.frozen(), puppet.frozen():
            move.take_over()
            page.goto(f"http://{move.rest.address}/cluster")
            expect(progress.get_by_role("heading")).to_have_text("Taking over from stock")
            expect(progress).to_contain_text(f"It waits for 1 node: {node.id}.")
            expect(progress).to_contain_text(f"It waits for 1 AM: {puppet.app}.")
        expect(progress).to_have_count(0)
        expect(page.get_by_role("link", name="3 Running nodes")).to_be_visible()


def test_running_jobs_move_to_heddle_and_back(tmp_path):
    with moving_site(tmp_path, standby=True) as move:
        cluster = move.cluster
        move.begin("zookeeper")
        for name in ["first", "second", LABEL]:
            cluster.start_node(name, 6144)
        move.start_stock()
        move.await_nodes()
        move.label(LABEL)
        jobs = [GrowingSpark(cluster), GrowingMapReduce(cluster), GrowingFlink(cluster)]
        spark, mapreduce, flink = jobs
        puppet = Puppet(move)
        ends_going, ends_returning = puppet.start_task(), puppet.start_task(LABEL)
        for job in jobs:
            job.await_start()
        apps = [job.app for job in jobs]
        from_stock = move.running(*apps)
        assert [len(from_stock[app]) for app in apps] == [2, 3, 2]
        move.await_adoption(from_stock)
        accounts = [move.account(app) for app in apps]
        move.check_rehearsal(puppet.app, *apps)

        move.stock.stop()
        puppet.end_task(ends_going, 7)
        take_over_in_view(move, cluster.nodes[LABEL], puppet)
        move.await_adoption(from_stock)
        assert [move.account(app) for app in apps] == accounts
        assert move.labels() == {LABEL: LABEL}
        assert puppet.await_exit(ends_going) == 7

        for job in jobs:
            job.grow()
        for job in jobs:
            job.await_growth()
        from_both = move.running(*apps)
        for app in apps:
            [granted] = from_both[app].keys() - from_stock[app].keys()
            assert epoch(granted) > max(map(epoch, from_stock[app]))
        assert [len(from_both[app]) for app in apps] == [3, 3, 3]
        accounts = [move.account(app) for app in [spark.app, flink.app]]

        move.hand_back()
        puppet.end_task(ends_returning, 8)
        move.start_stock()
        move.await_adoption(from_both)
        assert [move.account(app) for app in [spark.app, flink.app]] == accounts
        assert move.labels() == {LABEL: LABEL}
        assert puppet.await_exit(ends_returning) == 8
        last = puppet.start_task(LABEL)
        assert last.host == cluster.nodes[LABEL].host
        assert epoch(last.container) > max(map(epoch, from_both[spark.app]))

        assert move.running(*apps) == from_both
        assert not spark.client.has_exited
        assert not mapreduce.client.has_exited
        for job in jobs:
            job.release()
        puppet.finish()
        for job in jobs:
            job.succeed()
            job.check_result()
            started = {
                it.name for node in cluster.nodes.values() for it in node.containers(job.app)
            }
            assert started == {*from_stock[job.app], *from_both[job.app]}
        assert [node.registrations for node in cluster.nodes.values()] == [3, 3, 3]
