"""Changes from the console, but for those of queues."""

import shlex

import pytest
from playwright.sync_api import expect

from support.browser import TWO_QUEUES, check_audited, denial, make_each_change, notice, press
from support.native import native_cluster
from support.rest import Rest
from support.wait import wait_until

pytestmark = pytest.mark.heddle_only

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture(scope="module")
def two_queues(shared_native):
    shared_native.command("queue", "set", *TWO_QUEUES)
    shared_native.command("config", "set", "yarn.cluster.max-application-priority=10")


@pytest.fixture
def address(native, two_queues):
    return native.http[native.follower()]


@pytest.fixture
def console(address):
    return f"http://{address}/cluster"


@pytest.fixture
def app(native, two_queues):
    """A job with a container on each node."""
    flags = [
        "--name",
        "<b>it's</b>",
        "-n",
        "2",
        "--allocation-tag",
        "t",
        "--constraint",
        "NOTIN,NODE,t",
    ]
    app = native.command("run", "-d", *flags, "--", "sleep", "600")["application"]["id"]
    wait_until("its tasks", lambda: len(native.command("app", "show", app)["containers"]) == 3)
    yield app
    if report(native, app)["state"] != "killed":
        native.command("app", "kill", app)


def report(native, app):
    return native.command("app", "show", app)["application"]


def nodes(native, fact):
    return [node[fact] for node in native.command("node", "list")["nodes"]]


def audited(native, count=1):
    return [it["what"] for it in native.command("audit")["records"][-count:]]


def follow(page, link):
    page.get_by_role("main").get_by_role("link", name=link).press("Enter")


def choose(page, label, value):
    page.get_by_role("combobox", name=label).select_option(value)


def test_an_application_is_moved_reprioritised_and_killed(native, console, app, page):
    page.goto(f"{console}/app/{app}?user.name=ops")
    follow(page, "Move")
    press(page, "Move")
    expect(page.get_by_label("New queue")).to_have_attribute("aria-invalid", "true")
    choose(page, "New queue", "root.batch")
    press(page, "Move")
    expect(notice(page)).to_have_text(f"Moved {app} to root.batch.")

    follow(page, "priority")
    page.get_by_label("New priority").fill("high")
    press(page, "Set the priority")
    expect(page.get_by_text("give a whole number")).to_be_visible()
    expect(page.get_by_label("New priority")).to_have_value("high")
    expect(page.get_by_label("New priority")).to_be_focused()
    page.get_by_label("New priority").fill("99")
    page.keyboard.press("Enter")
    expect(notice(page)).to_contain_text(f"{app} has priority 10, the highest that")

    follow(page, "Kill")
    expect(page.get_by_text("<b>it's</b>")).to_be_visible()
    expect(page.get_by_text("This cannot be undone.")).to_be_visible()
    shown = report(native, app)
    assert [shown[it] for it in ["queue", "priority", "state"]] == ["root.batch", 10, "running"]
    press(page, "Kill the application")
    expect(notice(page)).to_have_text(f"Killed {app}.")
    assert report(native, app)["diagnostics"] == "Application killed by user ops"

    changes = [f"moved {app} to root.batch", f"asked for priority 99 for {app}", f"killed {app}"]
    assert audited(native, 3) == changes
    by = native.command("audit")["records"][-1]["by"]
    assert by == "ops (unverified, through the console from 127.0.0.1)"
    page.goto(f"{console}/app/{app}/kill")
    expect(page.get_by_role("main")).to_contain_text("has already ended")
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)


def test_nodes_are_drained_recommissioned_and_relabelled(native, console, app, page):
    first, _ = nodes(native, "id")
    page.goto(f"{console}/nodes")
    press(page, "Drain")
    expect(page.get_by_text("Tick at least one node")).to_be_visible()

    follow(page, "Back")
    page.get_by_label("All 2 that match").check()
    press(page, "Drain")
    expect(page.get_by_text("In all: 2 nodes, with 3 containers.")).to_be_visible()
    page.get_by_label("Timeout").fill("soon")
    press(page, "Drain 2 nodes")
    expect(page.get_by_text("give a time such as")).to_be_visible()
    assert nodes(native, "state") == ["running"] * 2
    page.get_by_label("Timeout").fill("1h")
    press(page, "Drain 2 nodes")
    expect(notice(page)).to_have_text("Began to drain 2 nodes.")
    assert nodes(native, "state") == ["decommissioning"] * 2

    for node in nodes(native, "id"):
        page.get_by_label(f"Choose {node}").check()
    press(page, "Recommission")
    press(page, "Recommission 2 nodes")
    expect(notice(page)).to_have_text("Recommissioned 2 nodes.")
    assert nodes(native, "state") == ["running"] * 2

    for choice, done, label in [
        ("GPU", f"Mapped {first} to GPU.", "GPU"),
        ("(default)", f"Mapped {first} to (default).", ""),
        ("(unmapped)", f"Removed the mapping of {first}.", "CORE"),
    ]:
        page.get_by_label(f"Choose {first}").check()
        press(page, "Relabel")
        choose(page, "Label", choice)
        press(page, "Relabel 1 node")
        expect(notice(page)).to_have_text(done)
        assert nodes(native, "label") == [label, "CORE"]


def test_labels_rules_and_mappings_are_managed(native, console, page):
    page.goto(f"{console}/labels")
    follow(page, "Add a label")
    page.get_by_label("Name").fill("no spaces")
    choose(page, "Sharing", "false")
    press(page, "Add the label")
    expect(page.get_by_text("is not a label name")).to_be_visible()
    page.get_by_label("Name").fill("spot")
    press(page, "Add the label")
    expect(page.get_by_role("row", name="spot")).to_contain_text("lends")

    follow(page, "Add a rule")
    page.get_by_label("Name").fill("cheap")
    choose(page, "Label", "spot")
    press(page, "Set the rule")
    expect(page.locator("#refused")).to_contain_text("a rule needs a host pattern or an attribute")
    page.get_by_label("Attributes").fill("market=spot\nzone=a")
    press(page, "Set the rule")
    follow(page, "Edit the rule cheap")
    page.get_by_label("Host pattern").fill("s-*")
    press(page, "Set the rule")
    expect(notice(page)).to_have_text("The rule 'cheap' gives spot.")
    assert native.command("label", "rule", "list")["rules"][-1] == {
        "name": "cheap",
        "host_pattern": "s-*",
        "attributes": {"market": "spot", "zone": "a"},
        "label": "spot",
    }

    follow(page, "Map hosts")
    page.get_by_label("Hosts or nodes").fill("later-1\nlater-2:45454")
    choose(page, "Label", "spot")
    press(page, "Apply")
    follow(page, "Remove the mapping of later-1")
    press(page, "Apply")
    expect(notice(page)).to_have_text("Removed the mapping of later-1.")
    mappings = native.command("label", "mappings")["mappings"]
    assert mappings == [{"target": "later-2:45454", "label": "spot"}]

    follow(page, "Remove the label spot")
    press(page, "Remove the label")
    expect(page.locator("#refused")).to_contain_text("is still named by rule 'cheap'")
    follow(page, "Cancel")
    follow(page, "Remove the rule cheap")
    press(page, "Remove the rule")
    follow(page, "Remove the label spot")
    press(page, "Remove the label")
    expect(notice(page)).to_have_text("Removed the label spot.")
    assert audited(native, 2) == ["removed rule cheap", "removed labels spot"]


def test_the_lead_is_handed_over(native, console, page):
    heir = native.follower()
    page.goto(console)
    page.locator(f'a[href="/cluster/leader?to={heir}"]').press("Enter")
    press(page, "Hand over the lead")
    expect(notice(page)).to_have_text(f"Handed the lead to {heir}.")
    assert (native.leader(), audited(native)) == (heir, [f"made {heir} the leader"])


def test_a_form_counts_once_and_only_from_the_consoles_own_origin(native, address):
    def post(page, form, **headers):
        headers = {**FORM, "Origin": f"http://{address}", **headers}
        headers = {name: value for name, value in headers.items() if value}
        return Rest(address, "ops").send("POST", f"/cluster/labels/{page}", form, headers)

    host = address.partition(":")[0]
    for origin in ["", "null", f"http://{host}:1", f"https://{address}", f"http://{address}.x"]:
        assert post("add", b"name=once", Origin=origin).status == 403, origin
    assert post("add", b"name=once", Origin="http://other.test", Host="other.test").status == 401
    assert post("add", b"{}", **{"Content-Type": "application/json"}).status == 415
    assert "once" not in str(native.command("label", "list"))

    assert post("add", b"name=once&nonce=1").status == 303
    answers = [post("remove", b"name=once&nonce=2") for _ in range(2)]
    assert [it.status for it in answers] == [303, 303]
    assert audited(native, 2) == ["added labels once", "removed labels once"]
    assert post("remove", b"name=once&nonce=3").status == 400

    done = answers[0].headers["Location"]
    seen = [Rest(address, user).send("GET", done).text for user in ["ops", "eve"]]
    assert ["Removed the label once." in it for it in seen] == [True, False]


def test_without_a_quorum_nothing_is_offered(native, page):
    alone, *others = native.replicas
    for replica in others:
        native.replicas[replica].kill()
    page.goto(f"http://{native.http[alone]}/cluster/labels/remove?name=GPU")
    expect(denial(page)).to_contain_text("no quorum")
    expect(page.get_by_role("button", name="Remove the label")).to_have_count(0)


def test_a_certificate_decides_and_a_user_gets_the_command(browser, tmp_path):
    with native_cluster(tmp_path, tls=True) as cluster:
        origin = f"https://{cluster.http[cluster.follower()]}"
        cluster.command("certs", "issue", "user", "ann")
        job = ["run", "-d", "--", "sleep", "600"]
        ann = ["--identity", str(tmp_path / "tls/user-ann.pem")]
        anns, roots = (cluster.command(*who, *job)["application"]["id"] for who in [ann, []])

        def visitor(holder):
            pem = tmp_path / f"tls/{holder}.pem"
            certificate = {"origin": origin, "certPath": pem, "keyPath": pem}
            options = {"client_certificates": [certificate], "ignore_https_errors": True}
            return browser.new_page(base_url=origin, **options)

        with visitor("user-ann") as page:
            page.goto(f"/cluster/app/{anns}/kill?user.name=root")
            expect(page.locator("#visitor")).to_have_text("Signed in as ann")
            press(page, "Kill the application")
            expect(notice(page)).to_have_text(f"Killed {anns}.")
            page.goto(f"/cluster/app/{roots}/kill")
            expect(denial(page)).to_contain_text(f"user ann may not change {roots}")
            forced = "async () => (await fetch('', {method: 'POST', body: new URLSearchParams()}))"
            assert page.evaluate(f"({forced})().then(it => it.status)") == 403

            page.goto("/cluster/labels/rule")
            expect(denial(page)).to_contain_text("user ann may not administer the cluster")
            page.get_by_label("Name").fill("-it's $HOME")
            page.get_by_label("Host pattern").fill("gpu-*")
            choose(page, "Label", "(default)")
            press(page, "Show the command")
            expect(denial(page)).to_contain_text("gpu-*")
            program, *arguments = shlex.split(denial(page).locator("pre").inner_text())
        assert (program, report(cluster, roots)["finished_ms"]) == ("heddle", None)
        cluster.command(*arguments)
        assert audited(cluster)[0].startswith("set rule -it's $HOME for label")

        cluster.command("queue", "set", *TWO_QUEUES)
        cluster.command("app", "kill", roots)
        app = cluster.command(*ann, *job)["application"]["id"]
        node = wait_until("its AM", lambda: cluster.command("app", "show", app)["containers"])
        with visitor("admin-root") as page:
            # Acting as the owner must not keep an administrator out of the audit trail.
            page.goto("/cluster?user.name=ann")
            made = make_each_change(page, "/cluster", app, node[0]["node"], cluster.follower())
            check_audited(cluster.command("audit")["records"], made, "admin root")

            page.goto("/cluster/nodes/change?action=drain&node=core-2")
            page.get_by_label("Timeout").fill("0")
            press(page, "Drain 1 node")
            expect(notice(page)).to_contain_text("Decommissioned core-2:")


def test_a_job_and_its_nodemanager_are_changed(cluster, page):
    rest, node = cluster.rest(), cluster.nodes["CORE"]
    app = rest.submit("sleep 600", {"am-container-node-label-expression": "CORE"})
    wait_until("its AM", lambda: node.containers(app))
    console = f"http://{rest.address}/cluster"

    def node_has(fact):
        return rest.get(f"nodes/{node.id}")["node"].get(fact)

    page.goto(f"{console}/app/{app}/move?queue=root.batch&user.name={rest.user}")
    press(page, "Move")
    follow(page, "priority")
    page.get_by_label("New priority").fill("3")
    press(page, "Set the priority")
    expect(notice(page)).to_have_text(f"{app} has priority 3.")
    shown = rest.get(f"apps/{app}")["app"]
    assert (shown["queue"], shown["priority"]) == ("root.batch", 3)

    for query, button, fact, expected in [
        ("drain", "Drain", "state", "DECOMMISSIONING"),
        ("recommission", "Recommission", "state", "RUNNING"),
        ("relabel&label=TASK", "Relabel", "nodeLabels", ["TASK"]),
        ("relabel&label=CORE", "Relabel", "nodeLabels", ["CORE"]),
    ]:
        page.goto(f"{console}/nodes/change?node={node.id}&action={query}")
        press(page, f"{button} 1 node")
        expect(notice(page)).to_contain_text(node.id)
        assert node_has(fact) == expected

    page.goto(f"{console}/app/{app}/kill")
    press(page, "Kill the application")
    rest.await_state(app, "KILLED")
    wait_until("its containers to end", lambda: node_has("numContainers") == 0)
