"""The keys that close a site's web port, and who a caller is taken for."""

import getpass
import json
import ssl
from xml.etree import ElementTree

import pytest

from support.cli import Yarn
from support.cluster import running_cluster
from support.managers import UNDER_TEST, Stock
from support.rest import BASE, XML, Rest
from support.site import STOCK_QUEUES

FILTERS = "hadoop.http.filter.initializers"
GUARDED = {
    "yarn.acl.enable": True,
    "yarn.admin.acl": "admin",
    "yarn.webapp.filter-entity-list-by-user": True,
    "hadoop.http.staticuser.user": "guest",
    "hadoop.proxyuser.hue.users": "ann",
    "hadoop.proxyuser.hue.hosts": "127.0.0.1",
    "hadoop.proxyuser.far.users": "*",
    "hadoop.proxyuser.far.hosts": "127.0.0.9",
    "fs.s3a.secret.key": "sesame",
    "site.greeting": "a < b & ${yarn.admin.acl}",
}
QUEUES = {
    **STOCK_QUEUES,
    "root.acl_administer_queue": " ",
    "root.default.acl_administer_queue": "keeper",
}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("guarded"), QUEUES, GUARDED) as cluster:
        yield cluster


def taken_for(rest, query=""):
    answer = rest.call("GET", f"userinfo{query}")
    return answer.body["requestedUser"] if answer.status == 200 else answer.complaint


def test_a_list_has_only_what_its_reader_may_view(guarded):
    address = guarded.rest().address
    shared = {"application-acls": {"entry": {"key": "VIEW_APP", "value": "ann"}}}
    launch = {"am-container-spec": {"commands": {"command": "true"}, **shared}}
    anns, bobs = (Rest(address, user).submit("true", {}) for user in ["ann", "bob"])
    for_ann = Rest(address, "bob").submit("", launch)
    apps = {anns, bobs, for_ann}
    for app in apps:
        guarded.rest().await_state(app, "ACCEPTED")

    seen = {
        "ann": {anns, for_ann},
        "bob": {bobs, for_ann},
        "": set(),
        "keeper": apps,
        "admin": apps,
    }
    for user, expected in seen.items():
        rest = Rest(address, user)
        assert {app["id"] for app in rest.get("apps")["apps"].get("app", [])} & apps == expected
        page = rest.send("GET", "/cluster/apps").text
        assert {app for app in apps if app in page} == expected
        counts = rest.get("appstatistics?states=accepted")["appStatInfo"]["statItem"]
        assert counts[0]["count"] >= len(apps)
    yarn = Yarn(guarded.root, guarded.conf, {"HADOOP_USER_NAME": "ann"})
    try:
        assert yarn("application", "-list").rows(r"application_\w+").keys() & apps == seen["ann"]
    finally:
        yarn.stop()


def test_a_caller_is_the_name_given_or_the_cookie_or_the_static_user(guarded):
    address = guarded.rest().address
    assert taken_for(Rest(address)) == "guest"
    assert taken_for(Rest(address, "ann@EXAMPLE.COM")) == "ann"
    assert Rest(address).get("userinfo")["rmLoginUser"] == getpass.getuser()
    cookie = Rest(address, "bob").send("GET", "/cluster").headers["Set-Cookie"].split(";")[0]
    answer = Rest(address).call("GET", "userinfo", headers={"Cookie": cookie})
    assert answer.body["requestedUser"] == "bob"
    app = Rest(address).submit("true", {})
    assert guarded.rest().get(f"apps/{app}")["app"]["user"] == "guest"


def test_do_as_follows_the_proxy_user_rules(guarded):
    address = guarded.rest().address
    hue = Rest(address, "hue")
    assert [taken_for(hue, f"?{key}=ann") for key in ["doAs", "doas"]] == ["ann", "ann"]
    assert taken_for(hue, "?doAs=bob") == (403, "User: hue is not allowed to impersonate bob")
    status, refusal = taken_for(Rest(address, "far"), "?doAs=ann")
    assert (status, "Unauthorized connection for super-user: far" in refusal) == (403, True)
    assert taken_for(Rest(address), "?doAs=admin") == "guest"

    app = Rest(address, "ann").submit("true", {})
    hue.await_state(app, "ACCEPTED")
    kill = {"state": "KILLED"}
    assert hue.send("PUT", f"{BASE}/apps/{app}/state", kill).status == 403
    assert hue.send("PUT", f"{BASE}/apps/{app}/state?doAs=ann", kill).status in (200, 202)
    hue.await_state(app, "KILLED")


def test_a_queues_administrator_may_ask_what_another_user_may_do(guarded):
    keeper, ann = (Rest(guarded.rest().address, user) for user in ["keeper", "ann"])
    administer = "queue-acl-type=ADMINISTER_QUEUE"
    for route, allowed in {
        "default/access?user=ann": "true",
        f"default/access?user=ann&{administer}": "false",
        f"root.default/access?user=keeper&{administer}": "true",
        f"root.default.to.come/access?user=keeper&{administer}": "true",
    }.items():
        answer = keeper.get(f"queues/{route}")
        assert (answer["allowed"], not answer["diagnostics"]) == (allowed, allowed == "true"), route
    assert ann.call("GET", "queues/default/access?user=keeper").status == 403
    assert keeper.call("GET", "queues/root/access?user=ann").status == 403


def test_conf_shows_the_settings_and_hides_the_secrets(guarded):
    rest = guarded.rest()
    whole, as_xml = (rest.send("GET", "/conf", None, it) for it in [{}, {"Accept": XML}])
    assert "sesame" not in whole.text + as_xml.text
    values = {it["key"]: it["value"] for it in json.loads(whole.text)["properties"]}
    written = {it.findtext("name"): it.findtext("value") for it in ElementTree.XML(as_xml.text)}
    keys = ["fs.s3a.secret.key", "site.greeting", "yarn.acl.enable"]
    assert [values[key] for key in keys] == ["<redacted>", "a < b & admin", "true"]
    assert [written[key] for key in keys] == ["******", "a < b & ${yarn.admin.acl}", "true"]
    one = json.loads(rest.send("GET", "/conf?name=hadoop.http.staticuser.user").text)
    assert one["property"]["value"] == "guest"
    assert rest.send("GET", "/conf?name=no.such.key").status == 404


@pytest.mark.heddle_only
def test_preflight_counts_the_keys_as_honoured(guarded):
    honoured = guarded.manager.command("preflight", guarded.conf)["honoured"]
    assert {"yarn.webapp.filter-entity-list-by-user", "hadoop.http.staticuser.user"} <= {*honoured}


def test_a_site_can_turn_away_the_nameless_and_all_submissions(tmp_path):
    closed = {
        "hadoop.http.authentication.simple.anonymous.allowed": False,
        "yarn.webapp.enable-rest-app-submissions": False,
        "yarn.resourcemanager.webapp.ui-actions.enabled": False,
    }
    with running_cluster(tmp_path, settings=closed) as cluster:
        named = cluster.rest()
        pages = [f"{BASE}/info", f"{BASE}/apps", "/cluster/apps", "/jmx", "/conf", "/logLevel"]
        for page in pages:
            statuses = [it.send("GET", page).status for it in [Rest(named.address), named]]
            assert statuses == [401, 200], page
        assert Rest(named.address).send("GET", "/proxy/application_1_0001/").status == 401

        submission = {"application-id": "application_1_0001", "unmanaged-AM": True}
        for route in ["apps/new-application", "apps"]:
            assert named.send("POST", f"{BASE}/{route}", submission).status == 403
        assert named.get("apps")["apps"] == {}
        # The queues come from their file here, so they cannot be changed any other way.
        assert named.send("PUT", f"{BASE}/scheduler-conf", {}).status == 400

        if UNDER_TEST is not Stock:
            form = {"Content-Type": "application/x-www-form-urlencoded"}
            form["Origin"] = f"http://{named.address}"
            refusal = named.send("POST", "/cluster/labels/add", b"name=x", form)
            assert refusal.status == 403
            assert "ui-actions.enabled is off" in refusal.text


def test_without_an_authentication_filter_a_name_counts_for_nothing(tmp_path):
    filters = [
        "org.apache.hadoop.http.lib.StaticUserWebFilter",
        "org.apache.hadoop.security.HttpCrossOriginFilterInitializer",
    ]
    with running_cluster(tmp_path, settings={FILTERS: ",".join(filters)}) as cluster:
        assert taken_for(cluster.rest(), "?doAs=ann") == "dr.who"


@pytest.mark.heddle_only
def test_with_tls_the_same_rules_hold_for_certificates_and_hadoops_commands_work(tmp_path):
    settings = {
        **GUARDED,
        "heddle.tls-dir": tmp_path / "tls",
        "yarn.scheduler.configuration.store.class": "memory",
    }
    with running_cluster(tmp_path, QUEUES, settings, started=False) as cluster:
        manager, address = cluster.manager, cluster.rest().address
        manager.command("certs", "init")

        def holder(name):
            manager.command("certs", "issue", "user", name)
            context = ssl.create_default_context(cafile=tmp_path / "tls/ca.pem")
            context.load_cert_chain(tmp_path / f"tls/user-{name}.pem")
            return Rest(address, tls=context)

        ann, bob, hue = map(holder, ["ann", "bob", "hue"])
        manager.start()
        anns, bobs = ann.submit("true", {}), bob.submit("true", {})
        listed = str(manager.command("--identity", tmp_path / "tls/user-ann.pem", "app", "list"))
        assert (anns in listed, bobs in listed) == (True, False)
        assert [app["id"] for app in hue.get("apps?doAs=ann")["apps"]["app"]] == [anns]
        assert taken_for(hue, "?doAs=bob")[0] == taken_for(bob, "?doAs=ann")[0] == 403

        cluster.yarn("schedulerconf", "-update", "root.default:user-limit-factor=2")
        assert Rest(address, "bob").send("PUT", f"{BASE}/scheduler-conf", {}).status == 403
        assert Rest(address).send("PUT", f"{BASE}/scheduler-conf", {}).status == 401
        assert cluster.rest().call("POST", "apps/new-application").status == 401
