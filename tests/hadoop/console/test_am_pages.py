"""AMs' own pages, which a browser gets from another origin than the console's."""

import getpass

import pytest
from playwright.sync_api import expect

from support import jvm, site
from support.browser import (
    denial,
    meddle,
    meddling_pages,
    notice,
    open_masters_page,
    origin_of,
    press,
)
from support.cluster import running_cluster
from support.jobs import Job, WordCount
from support.ports import free_port
from support.rest import Rest

pytestmark = pytest.mark.heddle_only

QUEUES = {
    **site.STOCK_QUEUES,
    "root.acl_administer_queue": " ",
    "root.default.acl_administer_queue": " ",
}
ACLS = {"yarn.acl.enable": True, "yarn.admin.acl": "admin"}
BROWSING = {"Upgrade-Insecure-Requests": "1"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """With ACLs and no nodes. Only rm1 gives each application a host name of its own."""
    root = tmp_path_factory.mktemp("am-pages")
    with running_cluster(root, QUEUES, ACLS) as cluster:
        port, path = free_port(), cluster.conf / "yarn-site.xml"
        own = {
            "heddle.am-pages.address.rm1": port,
            "heddle.am-pages.url": f"http://*.localhost:{port}",
        }
        site.extend(path, path, own)
        cluster.manager.terminate("rm1")
        cluster.manager.start()
        yield cluster


@pytest.fixture(scope="module")
def meddler(guarded):
    """A running application, whose page has a script that goes for its visitor's."""
    with meddling_pages() as port:
        directory = guarded.scratch("meddler")
        args = [f"http://127.0.0.1:{port}", "", directory / "released"]
        job = Job(guarded, directory, jvm.hadoop_command(guarded.conf, "TrackedMaster", *args))
        guarded.rest().await_state(job.app, "RUNNING")
        yield job.app


@pytest.fixture
def console(guarded):
    return f"http://{guarded.rest().address}"


@pytest.fixture
def anns(guarded):
    return Rest(guarded.rest().address, "ann").submit("true", {"application-name": "payroll"})


def state(cluster, app):
    return cluster.rest().get(f"apps/{app}/state")["state"]


@pytest.mark.parametrize("way", ["directly", "through a gateway"])
def test_an_ams_page_cannot_read_or_kill_as_its_visitor(guarded, console, meddler, anns, page, way):
    page.goto(f"{console}/cluster?user.name=ann")
    tracking_url = f"{console}/proxy/{meddler}/"
    if way == "directly":
        open_masters_page(page, tracking_url)
    else:
        forwarded = {**BROWSING, "X-Forwarded-For": "127.0.0.1"}
        page.route(tracking_url, lambda route: route.continue_(headers=forwarded))
        page.goto(tracking_url)
        assert (page.url, page.evaluate("origin")) == (tracking_url, "null")

    meddle(page, console, anns)
    assert state(guarded, anns) == "ACCEPTED"

    # The visitor did have the authority.
    page.goto(f"{console}/cluster/app/{anns}/kill")
    press(page, "Kill the application")
    expect(notice(page)).to_have_text(f"Killed {anns}.")


def test_a_program_gets_the_page_from_the_web_port_in_a_sandbox(guarded, meddler):
    for path in [f"/proxy/{meddler}/", f"/proxy/{meddler}/a.svg", "/proxy/nothing"]:
        status, headers, _ = guarded.rest().send("GET", path)
        assert status == (400 if "nothing" in path else 200)
        [sandbox] = [it for it in headers.get_all("Content-Security-Policy") if "sandbox" in it]
        assert "allow-same-origin" not in sandbox
        assert headers["X-Content-Type-Options"] == "nosniff"


def test_the_port_of_ams_pages_serves_nothing_else(guarded, console, meddler, anns, page):
    onward = Rest(guarded.rest().address).send("GET", f"/proxy/{meddler}/a?b=c", None, BROWSING)
    origin = origin_of(onward.headers["Location"])
    assert (onward.status, onward.headers["Location"]) == (302, f"{origin}/proxy/{meddler}/a?b=c")
    pages = Rest(origin.removeprefix("http://"), getpass.getuser())
    for path in ["/cluster", "/ws/v1/cluster/apps", "/conf", "/jmx", "/metrics", "/logLevel"]:
        assert pages.send("GET", path).status == 404, path
    assert pages.send("GET", f"/proxy/{meddler}/w.js", None, {"Service-Worker": "script"})[0] == 403

    # An application without pages has the console's.
    page.goto(f"{console}/proxy/{anns}/")
    assert page.url == f"{console}/cluster/app/{anns}"


def test_with_a_wildcard_one_ams_page_cannot_reach_anothers(guarded, meddler, anns, page):
    web = guarded.manager.address("rm1", "webapp.address")
    page.goto(f"http://{web}/cluster?user.name=ann")
    open_masters_page(page, f"http://{web}/proxy/{meddler}/")
    assert page.evaluate("location.hostname") == f"{meddler.replace('_', '-')}.localhost"
    assert [it["value"][:7] for it in page.context.cookies(page.url) if "auth" in it["name"]] == [
        '"u=ann&'
    ]
    status = "async it => (await fetch(`/proxy/${it}/`)).status"
    assert [page.evaluate(status, app) for app in [meddler, anns]] == [200, 403]


def test_a_name_that_is_given_once_holds_on_every_page(guarded, console, anns, page):
    page.goto(f"{console}/cluster/app/{anns}/kill")
    expect(page.locator("#visitor")).to_have_text("Not signed in")
    expect(denial(page)).to_contain_text(f"user 'dr.who' may not kill {anns}: it belongs to ann")
    expect(denial(page)).to_contain_text(f"heddle app kill {anns}")

    page.goto(f"{console}/cluster/apps?user.name=ann")
    with page.expect_response(f"{console}/cluster/app/{anns}") as opened:
        page.get_by_role("link", name=anns).click()
    assert opened.value.status == 200
    expect(page.locator("#visitor")).to_have_text("Signed in as ann")
    expect(page.get_by_role("heading", name="Why it is waiting")).to_be_visible()

    page.locator("#visitor").click()
    expect(page.get_by_role("main")).to_contain_text("user 'ann' is not in yarn.admin.acl")
    page.get_by_label("User name").fill("admin")
    press(page, "Sign in")
    page.get_by_role("link", name="Labels").click()
    expect(page.locator("#visitor")).to_have_text("Signed in as admin")


def test_mapreduces_pages_work_in_a_browser(cluster, page):
    gate = cluster.scratch("gate") / "gate"
    settings = {
        "mapreduce.job.am.node-label-expression": "CORE",
        "mapreduce.job.node-label-expression": "TASK",
        # With these options a JVM creates the file as it starts, and waits until that is removed.
        "mapreduce.map.java.opts": f"-Xmx400m -XX:+PauseAtStartup -XX:PauseAtStartupFile={gate}",
    }
    job = WordCount(cluster, 1, settings)
    job.client.wait_for("its map", gate.exists)
    open_masters_page(page, cluster.rest().get(f"apps/{job.app}")["app"]["trackingUrl"])
    origin = origin_of(page.url)
    # Its script makes the table's search box.
    expect(page.get_by_label("Search:")).to_be_visible()
    page.get_by_role("link", name=job.app.replace("application", "job")).click()
    expect(page.get_by_role("columnheader", name="Job Overview")).to_be_visible()
    assert origin_of(page.url) == origin
