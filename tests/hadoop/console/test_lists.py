"""Finding applications and nodes: the filter, its controls and its address."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from support.rest import Rest
from support.wait import wait_until

pytestmark = pytest.mark.heddle_only

ROOT = "yarn.scheduler.capacity.root"
QUEUES = ["queues=default,etl", "default.capacity=50", "etl.capacity=50"]


@pytest.fixture(scope="module")
def apps(shared_native):
    """Applications by a word for each, and a node that drains and one that is unhealthy."""
    native, address = shared_native, shared_native.http["rm1"]
    on_core = [f"{it}.accessible-node-labels.CORE.capacity=50" for it in ["default", "etl"]]
    native.command("queue", "set", *(f"{ROOT}.{it}" for it in QUEUES + on_core))

    def run(*args):
        return native.command("run", "--detach", *args)["application"]["id"]

    def waiting(user, **more):
        fields = {"am-container-node-label-expression": "GPU", "application-name": "for joanna"}
        return Rest(address, user).submit("true", fields | more)

    apps = {
        "succeeded": run("--", "true"),
        "failed": run("--retries", "0", "--", "false"),
        "running": run("--am-place", "core-2", "--am-strict", "-n3", "--label", "GPU", "true"),
        "ann": waiting("ann", queue="etl", **{"application-tags": {"tag": ["nightly"]}}),
        "anna": waiting("anna", **{"application-type": "SPARK"}),
        "killed": waiting("joanna"),
    }
    native.command("app", "kill", apps["killed"])
    # Its AM has a container, but never registers.
    apps["silent"] = Rest(address, "bob").submit("sleep 600", {})
    for word in ["succeeded", "failed"]:
        Rest(address).await_state(apps[word], "FINISHED")
    Rest(address).await_state(apps["running"], "RUNNING")
    native.command("node", "drain", "core-2", "--timeout", "1h")
    native.add_agent("sick", "--health-command", "false")
    wait_until("ill health", lambda: native.command("node", "list", "--state=unhealthy")["nodes"])
    return apps


def visit(page, native, place):
    page.goto(f"http://{native.http['rm1']}/cluster{place}")


def rows(page):
    return page.locator("table.list tbody th .id")


def query(page):
    return parse_qs(urlsplit(page.evaluate("location.href")).query)


def test_a_user_is_matched_whole(native, page, apps):
    visit(page, native, "/apps?user=ann")
    expect(rows(page)).to_have_text([apps["ann"]])
    expect(page.get_by_label("User", exact=True)).to_have_value("ann")

    page.get_by_label("User", exact=True).fill("anna, bob")
    expect(rows(page)).to_have_text([apps["silent"], apps["anna"]])
    page.get_by_role("link", name="bob", exact=True).click()
    expect(page.locator(".pager")).to_have_text("1 application")
    assert query(page) == {"user": ["bob"]}


def test_a_list_has_what_the_cli_gives_for_the_same_words(native, page, apps):
    for noun, key, words in [
        ("app", "applications", "queue=etl"),
        ("app", "applications", "queue=root&user=anna"),
        ("app", "applications", "state=finished"),
        ("app", "applications", "state=KILLED,running"),
        ("node", "nodes", "state=draining,unhealthy"),
        ("node", "nodes", "label=CORE&state=running"),
    ]:
        listed = native.command(noun, "list", *(f"--{it}" for it in words.split("&")))[key]
        visit(page, native, f"/{noun}s?{words}")
        assert listed, words
        assert sorted(rows(page).all_inner_texts()) == sorted(it["id"] for it in listed), words


def test_each_control_shows_its_part_of_the_address(native, page, apps):
    for words, label, value, found in [
        ("queue=etl", "Queue", "etl", ["ann"]),
        ("type=spark", "Type", "spark", ["anna"]),
        ("tag=nightly", "Tag", "nightly", ["ann"]),
        ("partition=GPU", "Partition", "GPU", ["anna", "ann", "running", "killed"]),
        ("since=1h&outcome=failed", "Submitted since", "1h", ["failed"]),
        ("until=1h", "Submitted until", "1h", []),
        ("since=2999-01-01", "Submitted since", "2999-01-01", []),
        ("sort=-user&q=joanna", "Order", "-user", ["killed", "anna", "ann"]),
    ]:
        visit(page, native, f"/apps?{words}")
        expect(rows(page)).to_have_text([apps[it] for it in found])
        expect(page.get_by_label(label, exact=True)).to_have_value(value)

    page.get_by_role("link", name="User", exact=True).click()
    expect(rows(page)).to_have_text([apps[it] for it in ["ann", "anna", "killed"]])
    expect(page.locator("[aria-sort=ascending]")).to_have_text("User")
    assert query(page) == {"q": ["joanna"], "sort": ["user"]}


def test_what_cannot_be_found_says_why_and_stays_in_its_control(native, page, apps):
    for place, label, value, why in [
        ("/apps?queue=elt", "Queue", "elt", "unknown queue 'elt': the leaf queues are"),
        ("/apps?partition=spot", "Partition", "spot", "no label 'spot'"),
        ("/nodes?partition=core", "Partition", "core", "no label 'core', but it has CORE"),
        ("/apps?since=yesterday", "Submitted since", "yesterday", "not an age such as 2h"),
        ("/nodes?sort=age", "Order", "age", "'age' is not one of"),
    ]:
        visit(page, native, place)
        control = page.get_by_label(label, exact=True)
        expect(control).to_have_value(value)
        expect(control).to_have_accessible_description(re.compile(why))
        expect(rows(page)).to_have_count(0)

    visit(page, native, "/nodes?user=ann")
    expect(page.get_by_role("search")).to_contain_text("no filter 'user', so that is ignored")
    visit(page, native, "/nodes?state=finished")
    expect(page.get_by_role("search")).to_contain_text("'finished' is not one of running")
    page.get_by_label("finished").uncheck()
    expect(rows(page)).to_have_count(3)


def test_several_states_can_be_chosen_and_draining_is_a_word(native, page, apps):
    visit(page, native, "/nodes")
    page.get_by_label("unhealthy").check()
    page.get_by_label("decommissioning").check()
    expect(rows(page)).to_have_text([re.compile("core-2"), re.compile("sick")])
    assert query(page) == {"state": ["unhealthy", "decommissioning"]}

    page.get_by_role("link", name="Clear the filter").click()
    page.get_by_role("searchbox").fill("draining")
    expect(rows(page)).to_have_text([re.compile("core-2")])


def test_the_filter_works_without_a_script(native, browser, apps):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        visit(page, native, "/apps")
        page.get_by_role("group", name="State").get_by_label("killed").check()
        page.get_by_role("button", name="Search").click()
        expect(rows(page)).to_have_text([apps["killed"]])


def test_a_ninth_word_gets_a_note_by_the_box(native, page, apps):
    visit(page, native, "/nodes")
    box = page.get_by_role("searchbox")
    box.fill("core-1 r u n n i n g x")
    expect(box).to_have_accessible_description("Search: give at most 8 words.")
    expect(box).to_be_focused()
    page.keyboard.press("Backspace")
    expect(rows(page)).to_have_text([re.compile("core-1")])
    expect(box).to_have_value("core-1 r u n n i n g ")


def test_each_count_on_the_overview_leads_to_as_many(native, page, apps):
    for name, count, place, words in [
        ("Running node", 1, ".pager", "1 node"),
        ("Unhealthy or lost node", 1, ".pager", "1 node"),
        ("Running application", 1, ".pager", "1 application"),
        ("Applications waiting for an AM", 3, ".pager", "3 applications"),
        ("Containers", 2, "#sums", "2 containers"),
        ("Containers waiting", 5, "#sums", "1 container, and 5 waiting"),
        ("active node", 1, ".pager", "1 node"),
    ]:
        visit(page, native, "")
        page.get_by_role("link", name=f"{count} {name}", exact=True).click()
        expect(page.locator(place)).to_have_text(words)


def test_a_new_label_joins_the_menu_and_leaves_the_choices_alone(native, page, apps):
    visit(page, native, "/nodes")
    menu = page.get_by_label("Partition")
    menu.select_option("CORE")
    page.get_by_label("Choose core-1").check()
    native.command("label", "add", "ARM")
    expect(menu.get_by_role("option")).to_have_text(["Any", "(default)", "ARM", "CORE", "GPU"])
    expect(menu).to_have_value("CORE")
    expect(page.get_by_label("Choose core-1")).to_be_checked()


def test_some_nodes_or_all_that_match_go_to_a_confirmation(native, page, apps):
    def confirms(button):
        page.get_by_role("button", name=button).click()
        expect(page).to_have_url(re.compile("/cluster/nodes/change"))
        return set(re.findall(r"(core-\d|sick):", page.get_by_role("main").inner_text()))

    visit(page, native, "/nodes")
    for host in ["core-1", "sick"]:
        page.get_by_label(f"Choose {host}").check()
    assert confirms("Drain") == {"core-1", "sick"}

    visit(page, native, "/nodes")
    page.get_by_label("All 3 that match").check()
    page.get_by_role("searchbox").fill("core-")
    # The tick was for other nodes than these.
    expect(page.get_by_label("All 2 that match")).not_to_be_checked()
    page.get_by_label("All 2 that match").check()
    assert confirms("Relabel") == {"core-1", "core-2"}
