"""The steps of docs/migration.md, there and back, under NodeManagers that never restart."""

import shutil
import signal
import time

import pytest

from support import labelled, site
from support.cluster import running_cluster
from support.jobs import Shell
from support.managers import Stock, TwoKnown
from support.process import is_running
from support.wait import wait_until

pytestmark = pytest.mark.heddle_only
EXPIRY_S = 15


def follow_the_preflight(cluster):
    path, written = cluster.conf / "yarn-site.xml", cluster.root / "heddle-clients.xml"
    cluster.manager.command("preflight", cluster.conf, "--client-config", written)
    site.extend(path, path, site.read(written))
    assert cluster.manager.command("preflight", cluster.conf)["client_settings"] == {}


def stock_in_place_of_the_first_replica(cluster):
    conf = shutil.copytree(cluster.conf, cluster.root / "stock-conf")
    stock = Stock(cluster.root, conf)
    stock.ports = {"rm": cluster.manager.ports["rm1"]}
    alone = {**stock.settings(), f"{site.RM}ha.enabled": False}
    site.extend(conf / "yarn-site.xml", conf / "yarn-site.xml", alone)
    return stock


def hold_a_job(cluster):
    """The pids of its containers."""
    job = Shell(cluster, "-node_label_expression", "TASK", held=True)
    job.await_task()
    files = cluster.root.glob(f"*/local/nmPrivate/{job.app}/*/*.pid")
    pids = [int(file.read_text()) for file in files]
    assert len(pids) == 2
    assert all(map(is_running, pids))
    return job, pids


def await_clean_takeover(cluster, job, pids):
    for node in cluster.nodes.values():
        cluster.await_node_state(node, "RUNNING")
    wait_until("the old containers to be killed", lambda: not any(map(is_running, pids)))
    files = f"*/local/usercache/*/appcache/{job.app}"
    wait_until("their files to be removed", lambda: not any(cluster.root.glob(files)))
    assert job.client.wait() != 0
    assert cluster.yarn("node", "-status", cluster.nodes["TASK"].id).field("Node-Labels") == "TASK"


def test_live_nodemanagers_move_to_heddle_and_back(tmp_path, request):
    with running_cluster(tmp_path, labelled.queues(), kind=TwoKnown, started=False) as cluster:
        heddle = cluster.manager
        follow_the_preflight(cluster)
        stock = stock_in_place_of_the_first_replica(cluster)
        request.addfinalizer(stock.stop)
        stock.start()
        cluster.add_nodes({"TASK": 4096, "CORE": 4096})
        cluster.yarn("rmadmin", "-addToClusterNodeLabels", "CORE,TASK,SMALL(exclusive=false)")
        mappings = [f"{cluster.nodes['TASK'].host}=TASK", f"{cluster.nodes['CORE'].id}=CORE"]
        cluster.yarn("rmadmin", "-replaceLabelsOnNode", " ".join([*mappings, "later=SMALL"]))
        listed = cluster.yarn("cluster", "--list-node-labels").field("Node Labels")
        running = hold_a_job(cluster)

        url = f"http://{stock.address('rm', 'webapp.address')}/cluster/nodes"
        imported = heddle.command("label", "import", url, "--save", cluster.conf)
        assert imported == {"labels": 3, "mappings": 3}
        stock.stop()
        heddle.start()
        await_clean_takeover(cluster, *running)
        now_listed = cluster.yarn("cluster", "--list-node-labels").field("Node Labels")
        assert sorted(now_listed.split(",")) == sorted(listed.split(","))

        # Clients still find an active one while the replica that they do not know leads.
        heddle.command("leader", "transfer", "rm3")
        running = hold_a_job(cluster)
        heddle.kill("rm1")
        state = ("rmadmin", "-getServiceState", "rm2")
        wait_until("rm2 to stand in", lambda: "active" in cluster.yarn(*state).output)
        assert (
            "ApplicationMaster"
            in cluster.yarn("logs", "-applicationId", running[0].app, "-am", 1).output
        )

        heddle.stop()
        shutil.rmtree(tmp_path / "rm/state")
        stock.start()
        await_clean_takeover(cluster, *running)
        assert [node.registrations for node in cluster.nodes.values()] == [3, 3]


def test_labels_are_imported_into_a_running_cluster_and_again(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "new").mkdir()
    with (
        running_cluster(tmp_path / "old", kind=Stock) as old,
        running_cluster(tmp_path / "new", kind=TwoKnown) as new,
    ):
        old.yarn("rmadmin", "-addToClusterNodeLabels", "CORE,SMALL(exclusive=false)")
        old.yarn("rmadmin", "-replaceLabelsOnNode", "big=CORE little:8041=SMALL")
        url = old.manager.address("rm", "webapp.address")
        for _ in range(2):
            assert new.manager.command("label", "import", url) == {"labels": 2, "mappings": 2}
        labels = new.manager.command("label", "list")["labels"]
        assert {it["name"]: it["exclusive"] for it in labels} == {"CORE": True, "SMALL": False}
        mappings = new.manager.command("label", "mappings")["mappings"]
        labelled_as = {it["target"]: it["label"] for it in mappings}
        assert labelled_as == {"big": "CORE", "little:8041": "SMALL"}


def test_a_frozen_replica_costs_no_node_and_no_job(tmp_path):
    settings = {
        f"yarn.{it}.liveness-monitor.expiry-interval-ms": EXPIRY_S * 1000 for it in ["nm", "am"]
    }
    with running_cluster(tmp_path, settings=settings, kind=TwoKnown, started=False) as cluster:
        heddle = cluster.manager
        follow_the_preflight(cluster)
        heddle.start()
        heddle.command("leader", "transfer", "rm2")
        cluster.add_nodes({"plain": 4096})
        job = Shell(cluster, held=True)
        job.await_task()

        # Everyone tries it first. It is a follower, so no election tells them to leave.
        heddle.send("rm1", signal.SIGSTOP)
        expired = time.monotonic() + EXPIRY_S + 2
        wait_until("the expiry to pass", lambda: time.monotonic() > expired)
        node = cluster.nodes["plain"]
        assert cluster.node_states(via="rm2") == {node.id: "RUNNING"}
        heddle.send("rm1", signal.SIGCONT)

        job.release()
        job.succeed()
        assert node.registrations == 1
