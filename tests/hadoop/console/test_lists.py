"""Finding applications and nodes: the filter, its controls and its address."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from support.wait import wait_until

from .sites import Agents, Machine, on_each_site

pytestmark = [pytest.mark.heddle_only, on_each_site(Agents)]

ROOT = "yarn.scheduler.capacity.root"
QUEUES = ["queues=default,etl", "default.capacity=50", "etl.capacity=50"]


@pytest.fixture(scope="module")
def apps(shared_site):
    """Applications by a word for each, and a node that drains and one that is unhealthy."""
    site, command = shared_site, shared_site.command
    on_core = [f"{it}.accessible-node-labels.CORE.capacity=50" for it in ["default", "etl"]]
    command("queue", "set", *(f"{ROOT}.{it}" for it in QUEUES + on_core))

    def waiting(user, **more):
        fields = {"am-container-node-label-expression": "GPU", "application-name": "for joanna"}
        return site.rest(user).submit("true", fields | more)

    # Every AM then goes to core-2, which cannot finish draining.
    command("label", "map", f"{site.nodes['core-1']}=")
    apps = {
        "succeeded": site.start_job("true"),
        "failed": site.start_job("false"),
        "running": site.start_job(tasks=3, label="GPU"),
        "ann": waiting("ann", queue="etl", **{"application-tags": {"tag": ["nightly"]}}),
        "anna": waiting("anna", **{"application-type": "SPARK"}),
        "killed": waiting("joanna"),
    }
    command("app", "kill", apps["killed"])
    for word in ["succeeded", "failed"]:
        site.rest().await_state(apps[word], "FINISHED")
    site.await_ask(apps["running"])
    command("label", "unmap", site.nodes["core-1"])
    # Its AM has a container, but never registers.
    apps["silent"] = site.rest("bob").submit("sleep 600", {})
    command("node", "drain", site.nodes["core-2"], "--timeout", "1h")
    illness = site.root / "illness"
    illness.touch()
    site.add_nodes({"sick": Machine("on-demand", illness=illness)})
    wait_until("ill health", lambda: command("node", "list", "--state=unhealthy")["nodes"])
    return apps


def rows(page):
    return page.locator("table.list tbody th .id")


def query(page):
    return parse_qs(urlsplit(page.evaluate("location.href")).query)


def test_a_user_is_matched_whole(site, page, apps):
    page.goto("/cluster/apps?user=ann")
    expect(rows(page)).to_have_text([apps["ann"]])
    expect(page.get_by_label("User", exact=True)).to_have_value("ann")

    page.get_by_label("User", exact=True).fill("anna, bob")
    expect(rows(page)).to_have_text([apps["silent"], apps["anna"]])
    page.get_by_role("link", name="bob", exact=True).click()
    expect(page.locator(".pager")).to_have_text("1 application")
    assert query(page) == {"user": ["bob"]}


def test_a_list_has_what_the_cli_gives_for_the_same_words(site, page, apps):
    for noun, key, words in [
        ("app", "applications", "queue=etl"),
        ("app", "applications", "queue=root&user=anna"),
        ("app", "applications", "state=finished"),
        ("app", "applications", "state=KILLED,running"),
        ("node", "nodes", "state=draining,unhealthy"),
        ("node", "nodes", "label=CORE&state=running"),
    ]:
        listed = site.command(noun, "list", *(f"--{it}" for it in words.split("&")))[key]
        page.goto(f"/cluster/{noun}s?{words}")
        assert listed, words
        assert sorted(rows(page).all_inner_texts()) == sorted(it["id"] for it in listed), words


def test_each_control_shows_its_part_of_the_address(site, page, apps):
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
        page.goto(f"/cluster/apps?{words}")
        expect(rows(page)).to_have_text([apps[it] for it in found])
        expect(page.get_by_label(label, exact=True)).to_have_value(value)

    page.get_by_role("link", name="User", exact=True).click()
    expect(rows(page)).to_have_text([apps[it] for it in ["ann", "anna", "killed"]])
    expect(page.locator("[aria-sort=ascending]")).to_have_text("User")
    assert query(page) == {"q": ["joanna"], "sort": ["user"]}


def test_what_cannot_be_found_says_why_and_stays_in_its_control(site, page, apps):
    for place, label, value, why in [
        ("/apps?queue=elt", "Queue", "elt", "unknown queue 'elt': the leaf queues are"),
        ("/apps?partition=spot", "Partition", "spot", "no label 'spot'"),
        ("/nodes?partition=core", "Partition", "core", "no label 'core', but it has CORE"),
        ("/apps?since=yesterday", "Submitted since", "yesterday", "not an age such as 2h"),
        ("/nodes?sort=age", "Order", "age", "'age' is not one of"),
    ]:
        page.goto(f"/cluster{place}")
        control = page.get_by_label(label, exact=True)
        expect(control).to_have_value(value)
        expect(control).to_have_accessible_description(re.compile(why))
        expect(rows(page)).to_have_count(0)

    page.goto("/cluster/nodes?user=ann")
    expect(page.get_by_role("search")).to_contain_text("no filter 'user', so that is ignored")
    page.goto("/cluster/nodes?state=finished")
    expect(page.get_by_role("search")).to_contain_text("'finished' is not one of running")
    page.get_by_label("finished").uncheck()
    expect(rows(page)).to_have_count(3)


def test_several_states_can_be_chosen_and_draining_is_a_word(site, page, apps):
    page.goto("/cluster/nodes")
    page.get_by_label("unhealthy").check()
    page.get_by_label("decommissioning").check()
    expect(rows(page)).to_have_text([site.nodes["core-2"], site.nodes["sick"]])
    assert query(page) == {"state": ["unhealthy", "decommissioning"]}

    page.get_by_role("link", name="Clear the filter").click()
    page.get_by_role("searchbox").fill("draining")
    expect(rows(page)).to_have_text([site.nodes["core-2"]])


def test_the_filter_works_without_a_script(site, page_of, apps):
    page = page_of(site.admin, java_script_enabled=False)
    page.goto("/cluster/apps")
    page.get_by_role("group", name="State").get_by_label("killed").check()
    page.get_by_role("button", name="Search").click()
    expect(rows(page)).to_have_text([apps["killed"]])


def test_a_ninth_word_gets_a_note_by_the_box(site, page, apps):
    page.goto("/cluster/nodes")
    box = page.get_by_role("searchbox")
    box.fill("core-1 r u n n i n g x")
    expect(box).to_have_accessible_description("Search: give at most 8 words.")
    expect(box).to_be_focused()
    page.keyboard.press("Backspace")
    expect(rows(page)).to_have_text([site.nodes["core-1"]])
    expect(box).to_have_value("core-1 r u n n i n g ")


def test_each_count_on_the_overview_leads_to_as_many(site, page, apps):
    for name, count, place, words in [
        ("Running node", 1, ".pager", "1 node"),
        ("Unhealthy or lost node", 1, ".pager", "1 node"),
        ("Running application", 1, ".pager", "1 application"),
        ("Applications waiting for an AM", 3, ".pager", "3 applications"),
        ("Containers", 2, "#sums", "2 containers"),
        ("Containers waiting", 5, "#sums", "1 container, and 5 waiting"),
        ("active node", 1, ".pager", "1 node"),
    ]:
        page.goto("/cluster")
        page.get_by_role("link", name=f"{count} {name}", exact=True).click()
        expect(page.locator(place)).to_have_text(words)


def test_a_new_label_joins_the_menu_and_leaves_the_choices_alone(site, page, apps):
    page.goto("/cluster/nodes")
    menu = page.get_by_label("Partition")
    menu.select_option("CORE")
    page.get_by_label(f"Choose {site.nodes['core-1']}").check()
    site.command("label", "add", "ARM")
    expect(menu.get_by_role("option")).to_have_text(["Any", "(default)", "ARM", "CORE", "GPU"])
    expect(menu).to_have_value("CORE")
    expect(page.get_by_label(f"Choose {site.nodes['core-1']}")).to_be_checked()


def test_some_nodes_or_all_that_match_go_to_a_confirmation(site, page, apps):
    def confirms(button):
        page.get_by_role("button", name=button).click()
        expect(page).to_have_url(re.compile("/cluster/nodes/change"))
        text = page.get_by_role("main").inner_text()
        return {name for name, node in site.nodes.items() if node in text}

    page.goto("/cluster/nodes")
    for name in ["core-1", "sick"]:
        page.get_by_label(f"Choose {site.nodes[name]}").check()
    assert confirms("Drain") == {"core-1", "sick"}

    page.goto("/cluster/nodes")
    page.get_by_label("All 3 that match").check()
    page.get_by_role("searchbox").fill("core-")
    # The tick was for other nodes than these.
    expect(page.get_by_label("All 2 that match")).not_to_be_checked()
    page.get_by_label("All 2 that match").check()
    assert confirms("Relabel") == {"core-1", "core-2"}
