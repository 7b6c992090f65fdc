"""An application's page, and the way from a failure to its log."""

import getpass
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support.cluster import running_cluster
from support.native import native_cluster
from support.rest import Rest
from support.site import RM
from support.timeline import TS, timeline_server
from support.wait import wait_until

pytestmark = pytest.mark.heddle_only

MARKUP = '<img src=x onerror=alert(1)></pre><b>"bold"</b>&amp;'
FAIL_SH = f"""
echo "task $HEDDLE_TASK_INDEX begins"
[ "$HEDDLE_TASK_INDEX" = 1 ] || exit 0
echo 'Traceback (most recent call last):' >&2
printf '\\033[31m%s\\033[0m\\n' '  File "job.py", line 7, in {MARKUP}' >&2
echo 'ValueError: out of cheese' >&2
exit 3
"""


@pytest.fixture
def run(native):
    """Starts a job, which is killed after the test."""
    apps = []

    def start(*args):
        apps.append(native.command("run", "-d", *args)["application"]["id"])
        return apps[-1]

    yield start
    for app in apps:
        if not native.command("app", "show", app)["application"]["finished_ms"]:
            native.command("app", "kill", app)


def visit(page, native, app):
    page.goto(f"http://{native.http[native.follower()]}/cluster/app/{app}")


def failures(page):
    return page.get_by_role("list", name="Failed containers").get_by_role("listitem")


def output(page, stream):
    return page.get_by_role("region", name=stream)


def ended(native, app):
    def report():
        report = native.command("app", "show", app)
        return report if report["application"]["finished_ms"] else None

    return wait_until("its end", report)


def test_a_failed_task_leads_to_its_traceback_after_a_failover(native, run, page):
    app = run("-n", "3", "--", "sh", "-c", FAIL_SH)
    listed = ended(native, app)["failed_containers"]
    assert [(it["status"], it["diagnostics"]) for it in listed] == [
        (3, "ValueError: out of cheese")
    ] * 3
    old = native.leader()
    native.replicas[old].kill()
    new = wait_until("a new leader", lambda: (it := native.leader()) != old and it)

    page.goto(f"http://{native.http[new]}/cluster/app/{app}")
    expect(failures(page)).to_have_count(3)
    first = failures(page).first
    for fact in [listed[0]["id"], listed[0]["node"], "exit status 3", "out of cheese"]:
        expect(first).to_contain_text(fact)
    expect(page.get_by_text("1 of 3 tasks failed")).to_have_count(1)
    expect(page.get_by_role("link", name="Kill")).to_have_count(0)
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    first.get_by_role("link", name="logs").press("Enter")
    expect(output(page, "stdout")).to_have_text("task 1 begins")
    assert output(page, "stderr").text_content().splitlines() == [
        "Traceback (most recent call last):",
        f'  File "job.py", line 7, in {MARKUP}',
        "ValueError: out of cheese",
    ]
    expect(page.locator("main img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.get_by_role("link", name=app).click()
    page.get_by_role("table", name="Attempts").get_by_role("link", name="logs").click()
    expect(output(page, "stdout")).to_contain_text('"event":"launched"')


def test_of_many_failures_the_first_and_the_latest_are_listed(native, run, page):
    app = run("-n", "25", "--retries", "0", "--memory", "64", "--", "no-such-program")
    assert ended(native, app)["failed_container_count"] == 25
    visit(page, native, app)
    expect(page.locator("#failures")).to_contain_text("25 containers")
    expect(failures(page)).to_have_count(21)
    expect(failures(page).nth(10)).to_contain_text("5 more containers failed")
    expect(failures(page).last).to_contain_text("exit status -1000 failed to start")


def test_a_growing_log_is_followed_to_its_end_and_can_be_paged(native, run, page):
    # The task prints each file as it appears in its log directory.
    steps = 'for it in 1 2; do until [ -e "$HEDDLE_LOG_DIR/$it" ]; do sleep 0.05; done; '
    app = run("--", "sh", "-c", "seq 100000; " + steps + 'cat "$HEDDLE_LOG_DIR/$it"; done')
    visit(page, native, app)
    task = page.get_by_role("row", name=re.compile("_000002"))
    expect(task).to_contain_text("running")
    task.get_by_role("link", name="logs").click()
    [directory] = native.root.glob(f"*/logs/{app.replace('application', 'container')}_01_000002")

    def print_next(step, text):
        (directory / "next").write_text(text)
        (directory / "next").rename(directory / step)
        expect(log).to_contain_text(text.splitlines()[-1])

    log = output(page, "stdout")
    is_at_end = "it => it.lastChild.getBoundingClientRect().bottom < it.offsetTop + it.offsetHeight"
    expect(log).to_contain_text("100000")
    assert len(log.text_content()) <= 64 * 1024
    print_next("1", "filler\n" * 200 + "halfway\n")
    assert log.evaluate(is_at_end)

    # A reader who has scrolled back keeps their place, and the page outlasts the container.
    log.evaluate("it => it.scrollBy(0, -20000)")
    block = log.locator("span", has_text="99000").element_handle()
    place = block.bounding_box()["y"]
    print_next("2", "filler\n" * 200 + "goodbye\n")
    assert abs(block.bounding_box()["y"] - place) < 2
    expect(page.locator("#container")).to_contain_text("ended")

    first = int(log.text_content().split()[0])
    page.get_by_role("link", name="Earlier").click()
    expect(log).to_have_text(re.compile(rf"\b{first - 1}\s*$"))
    page.get_by_role("link", name="Start").click()
    expect(log).to_have_text(re.compile(r"^1\s2\s"))
    last = int(log.text_content().split()[-1])
    page.get_by_role("link", name="Later").click()
    expect(log).to_have_text(re.compile(rf"^{last + 1}\s"))
    page.get_by_role("link", name="End", exact=True).click()
    expect(log).to_contain_text("goodbye")


def test_a_log_that_cannot_be_read_says_why(native, run, page):
    agent = native.add_agent("brief")
    place = ["--place", "brief", "--strict", "--am-place", "core-1", "--am-strict"]
    app = run(*place, "--retries", "0", "--", "sh", "-c", "echo last words >&2; exit 1")
    [failed] = ended(native, app)["failed_containers"]
    visit(page, native, app)
    failures(page).get_by_role("link", name="logs").click()
    expect(output(page, "stderr")).to_have_text("last words")
    main, address = page.get_by_role("main"), page.url.split("?")[0]

    for url, status, words in [
        (f"{address}?stream=secrets", 400, "not stdout or stderr"),
        (f"{address}?from=x", 400, "not a whole number"),
        (f"{address}?from=999", 200, "not that long"),
        (f"{address[:-1]}9", 404, "does not know where"),
        # A replica calls only the cluster's own nodes.
        (f"{address[:-1]}9?node={native.http['rm1']}", 404, "does not know where"),
        (address.replace(app, "application_1_0001"), 404, "does not belong"),
    ]:
        assert page.goto(url).status == status
        expect(main).to_contain_text(words)

    shutil.rmtree(native.root / "brief/logs" / failed["id"])
    assert page.goto(address).status == 404
    expect(main).to_contain_text("its logs have expired")
    # Only so many pages wait for an agent that is frozen, and the others are turned away.
    url = urlsplit(address)
    with agent.frozen(), ThreadPoolExecutor(24) as pool:
        answers = list(pool.map(Rest(url.netloc).send, ["GET"] * 24, [url.path] * 24))
    reasons = {502: "did not answer", 503: "overloaded"}
    assert {it.status for it in answers} == reasons.keys()
    assert all(reasons[it.status] in it.text for it in answers)
    agent.terminate()
    assert page.goto(address).status == 502
    for words in ["did not answer", "has left the cluster", "last words"]:
        expect(main).to_contain_text(words)


def test_a_gang_shows_what_it_needs_and_its_reservation_stands_apart(native, run, page):
    holder = run("-n", "2", "--memory", "5g", "--", "sleep", "600")
    wait_until("its tasks", lambda: len(native.command("app", "show", holder)["containers"]) == 3)
    app = run("--gang", "-n", "2", "--memory", "6g", "--", "sleep", "600")
    visit(page, native, app)
    expect(page.locator("#gang")).to_contain_text("2 containers at once")
    expect(page.locator("#gang")).to_contain_text("2 nodes: core-")
    expect(page.locator("#about dl")).to_contain_text("Allocated1 GB, 1 vcoreReserved12 GB")
    expect(page.get_by_role("table", name="Headroom")).to_contain_text("12 GB, 2 vcores reserved")
    assert not re.search("[`<>]", page.locator("#why").inner_text())
    pages = {"Move": "move", "Set priority": "priority", "Kill": "kill", "Find a fix": "fix"}
    for name, path in pages.items():
        link = page.get_by_role("link", name=name, exact=True)
        expect(link).to_have_attribute("href", f"/cluster/app/{app}/{path}")

    native.command("app", "kill", holder)
    expect(page.locator("#about dl")).to_contain_text("granted all at once")
    expect(page.locator("#gang")).to_have_count(0)


def test_with_certificates_logs_are_for_the_owner_and_administrators(browser, tmp_path):
    with native_cluster(tmp_path, tls=True) as cluster:
        origin = f"https://{cluster.http[cluster.follower()]}"
        for user in ["ann", "bob"]:
            cluster.command("certs", "issue", "user", user)
        job = ["--retries", "0", "--", "sh", "-c", "echo payroll; exit 1"]
        ann = ["--identity", str(tmp_path / "tls/user-ann.pem")]
        app = cluster.command(*ann, "run", "-d", *job)["application"]["id"]
        ended(cluster, app)

        for holder, may in {"user-ann": True, "admin-root": True, "user-bob": False}.items():
            pem = tmp_path / f"tls/{holder}.pem"
            certificate = {"origin": origin, "certPath": pem, "keyPath": pem}
            with browser.new_context(
                client_certificates=[certificate], ignore_https_errors=True
            ) as context:
                page = context.new_page()
                page.goto(f"{origin}/cluster/app/{app}")
                failures(page).get_by_role("link", name="logs").click()
                shown = "payroll" if may else "bob may not read the logs"
                expect(page.get_by_role("main")).to_contain_text(shown)
                assert ("payroll" in page.content()) == may


def test_a_nodemanagers_log_is_a_click_away_before_and_after_aggregation(page, tmp_path):
    aggregation = {
        "yarn.log-aggregation-enable": True,
        "yarn.nodemanager.remote-app-log-dir": (tmp_path / "aggregated").as_uri(),
    }
    (tmp_path / "history").mkdir()
    with timeline_server(tmp_path / "history", aggregation) as history:
        server = f"http://{history.settings[f'{TS}webapp.address']}/applicationhistory/logs"
        # A NodeManager's pages fail if it cannot choose among the replicas on its host.
        settings = {**aggregation, "yarn.log.server.url": server, f"{RM}ha.id": "rm1"}
        with running_cluster(tmp_path, settings=settings) as cluster:
            cluster.start_node("worker", 2048).await_registration()
            rest, cue = cluster.rest(), tmp_path / "fail"
            script = (
                f"echo out of cheese > <LOG_DIR>/stderr; until [ -e {cue} ]; do sleep 0.1; done"
            )
            app = rest.submit(f"{script}; exit 7", {"max-app-attempts": 1})
            own = f"http://{rest.address}/cluster/app/{app}?user.name={getpass.getuser()}"
            wait_until("its log", lambda: list(tmp_path.glob("worker/containers/*/*/stderr")))

            page.goto(own)
            page.get_by_role("table", name="Containers").get_by_role("link", name="logs").click()
            expect(page).to_have_url(re.compile("/node/containerlogs/"))
            page.get_by_role("link", name=re.compile("^stderr")).click()
            expect(page.locator("pre")).to_contain_text("out of cheese")

            cue.touch()
            page.goto(own)
            expect(page.locator("#about")).to_contain_text("Log aggregationsucceeded")
            expect(failures(page)).to_contain_text("exit status 7")
            expect(page.get_by_text("out of cheese")).to_have_count(1)
            history.await_ports()
            # Aggregated logs outlast their node.
            cluster.nodes["worker"].process.kill()
            failures(page).get_by_role("link", name="logs").click()
            expect(page).to_have_url(re.compile(f"^{server}/"))
            expect(page.locator("pre", has_text=re.compile("^out of cheese"))).to_be_visible()
