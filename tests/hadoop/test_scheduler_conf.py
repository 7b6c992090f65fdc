"""`yarn schedulerconf` and `scheduler-conf`, at a site whose queues are in a mutable store."""

from xml.etree import ElementTree

import pytest

from support import site
from support.cluster import running_cluster
from support.managers import Heddle, Stock
from support.rest import BASE, XML, Rest

PREFIX = "yarn.scheduler.capacity."
MUTABLE = {"yarn.scheduler.configuration.store.class": "memory", "yarn.admin.acl": "admin"}
SPLIT = [
    "-add",
    "root.batch:capacity=30,user-limit-factor=2",
    "-update",
    "root.default:capacity=70",
]


@pytest.fixture(scope="module")
def shared_mutable(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("mutable"), settings=MUTABLE) as cluster:
        yield cluster


@pytest.fixture
def mutable(shared_mutable):
    yield shared_mutable
    # Stock removes only a queue that is stopped.
    if "root.batch" in capacities(shared_mutable):
        shared_mutable.yarn("schedulerconf", "-update", "root.batch:state=STOPPED")
    shared_mutable.yarn("schedulerconf", "-format")
    assert capacities(shared_mutable) == {"root.default": 100}


def capacities(cluster):
    queues = cluster.rest().get("scheduler")["scheduler"]["schedulerInfo"]["queues"]["queue"]
    return {queue["queuePath"]: round(queue["capacity"]) for queue in queues}


def keys(properties):
    return {it["name"].removeprefix(PREFIX): it["value"] for it in properties["property"]}


def version(cluster):
    return int(cluster.rest().get("scheduler-conf/version")["versionID"])


def test_the_command_adds_changes_and_removes_queues(mutable):
    before = version(mutable)
    mutable.yarn("schedulerconf", *SPLIT, "-global", f"{PREFIX}maximum-applications=50")
    assert capacities(mutable) == {"root.default": 70, "root.batch": 30}
    assert version(mutable) == before + 1
    printed = mutable.yarn("schedulerconf", "-getconf").output
    shown = {it.findtext("name"): it.findtext("value") for it in ElementTree.XML(printed.strip())}
    assert shown[f"{PREFIX}maximum-applications"] == "50"
    assert shown[f"{PREFIX}root.queues"] == "default,batch"

    mutable.yarn("schedulerconf", "-update", "root.batch:user-limit-factor=,state=STOPPED")
    assert "root.batch.user-limit-factor" not in keys(mutable.rest().get("scheduler-conf"))
    mutable.yarn("schedulerconf", "-remove", "root.batch", "-update", "root.default:capacity=100")
    assert capacities(mutable) == {"root.default": 100}
    assert not [key for key in keys(mutable.rest().get("scheduler-conf")) if "batch" in key]


def test_a_change_that_is_refused_or_only_validated_changes_nothing(mutable):
    rest = mutable.rest()
    before = keys(rest.get("scheduler-conf"))
    for args in [SPLIT[:2], ["-remove", "root.nowhere"], ["-add", "root.default:capacity=100"]]:
        assert mutable.yarn.attempt("schedulerconf", *args).status != 0, args
    assert mutable.yarn.attempt("rmadmin", "-refreshQueues").status != 0

    def update(key, value):
        params = {"entry": {"key": key, "value": value}}
        return {"update-queue": {"queue-name": "root.default", "params": params}}

    valid, path = update("user-limit-factor", "3"), f"{BASE}/scheduler-conf"
    outcome = keys(rest.call("POST", "scheduler-conf/validate", valid).body)
    assert outcome == {**before, "root.default.user-limit-factor": "3"}
    assert rest.send("POST", f"{path}/validate", update("capacity", "50")).status == 400
    assert Rest(rest.address, "bob").send("PUT", path, valid).status in (400, 403)
    assert keys(rest.get("scheduler-conf")) == before


def test_a_change_may_be_xml(mutable):
    change = b"""<sched-conf><update-queue><queue-name>root.default</queue-name><params>
        <entry><key>maximum-applications</key><value>7</value></entry>
        <entry><key>user-limit-factor</key><value></value></entry>
      </params></update-queue></sched-conf>"""
    rest = mutable.rest()
    assert rest.send("PUT", f"{BASE}/scheduler-conf", change, {"Content-Type": XML}).status == 200
    after = keys(rest.get("scheduler-conf"))
    assert after["root.default.maximum-applications"] == "7"
    assert "root.default.user-limit-factor" not in after


@pytest.mark.heddle_only
def test_a_change_is_in_the_history_and_outlives_its_leader(mutable):
    mutable.yarn("schedulerconf", *SPLIT)
    mutable.manager.kill_leader()
    assert capacities(mutable) == {"root.default": 70, "root.batch": 30}
    latest = mutable.manager.command("config", "history")["history"][-1]
    assert latest["summary"] == "queues edited: 'root.batch' added, 'root.default' changed"
    assert "through REST" in latest["author"]


@pytest.mark.heddle_only
def test_what_stock_has_stored_is_the_queue_file_of_a_new_cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("old"), settings=MUTABLE, kind=Stock) as old:
        old.yarn("schedulerconf", *SPLIT)
        saved = old.rest().send("GET", f"{BASE}/scheduler-conf", headers={"Accept": XML}).text
        stored = keys(old.rest().get("scheduler-conf"))
    root = tmp_path_factory.mktemp("new")
    with running_cluster(root, site.STOCK_QUEUES, MUTABLE, Heddle, started=False) as new:
        (new.conf / "capacity-scheduler.xml").write_text(saved)
        new.manager.start()
        assert capacities(new) == {"root.default": 70, "root.batch": 30}
        assert keys(new.rest().get("scheduler-conf")) == stored
