"""Changing queues in the browser: the editor, the way back, and the fix for a waiting job."""

import re
import shlex
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from support.browser import denial, notice
from support.cluster import running_cluster
from support.site import read
from support.wait import wait_until

from .queues import (
    PREFIX,
    TWO_QUEUES,
    apply,
    keys_in_force,
    many_queues,
    press,
    row,
    run,
    with_two_queues,
)
from .sites import Agents, Certificates, Tickets, on_each_site

pytestmark = pytest.mark.heddle_only

EDITOR = "/cluster/scheduler/edit?partition=(default)"
AS_APPLIED = {key: str(value) for key, value in TWO_QUEUES.items()}


@pytest.fixture
def two(site):
    with with_two_queues(site) as cluster:
        yield cluster


def field(page, name):
    return page.get_by_label(name, exact=True)


def fill(page, column, values):
    for queue, value in values.items():
        field(page, f"{column} of root.{queue}").fill(value)


def enter(page, name, text):
    field(page, name).fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def review_and_apply(page):
    press(page, "Review")
    press(page, "Apply")
    expect(notice(page)).to_contain_text("is now in force")


@on_each_site(Agents, Certificates, Tickets)
def test_an_edit_is_corrected_reviewed_applied_and_taken_back(two, page):
    app, version = run(two, "etl", 7), two.command("config", "show")["version"]
    page.goto("/cluster/scheduler?partition=CORE")
    page.get_by_role("link", name="Edit queues").click()
    fill(page, "Capacity", {"etl": "60"})
    enter(page, "Capacity of root.default", "50")
    refused = field(page, "Capacity of root.default")
    expect(refused).to_be_focused()
    expect(refused).to_have_accessible_description(re.compile("in label CORE total 110%"))
    expect(field(page, "Capacity of root.etl")).to_have_value("60")

    enter(page, "Capacity of root.default", "40")
    key = "root.etl.accessible-node-labels.CORE.capacity"
    expect(row(page, "Difference", key).get_by_role("cell")).to_have_text(["not set", "60"])
    expect(row(page, "Resources", "root.etl")).to_contain_text(re.compile("4 GB.* → 9.6 GB"))
    expect(row(page, "What if", app)).to_contain_text(re.compile("starts 3.*waits for 3"))
    assert keys_in_force(two) == AS_APPLIED

    press(page, "Apply")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Version {version + 1} in force")
    assert keys_in_force(two)[key] == "60"
    assert two.command("config", "history")["history"][-1]["author"] == two.author_in_console
    expect(page.get_by_role("main")).to_contain_text(f"by {two.author_in_console}")

    page.get_by_role("link", name=f"Go back to version {version}").click()
    expect(row(page, "Difference", key).get_by_role("cell")).to_have_text(["60", "not set"])
    press(page, f"Go back to version {version}")
    expect(notice(page)).to_contain_text(f"Version {version + 2} is now in force")
    assert keys_in_force(two) == AS_APPLIED


def test_queues_come_and_go_with_any_key_and_any_kind_of_capacity_without_a_script(two, page_of):
    page = page_of(two.admin, java_script_enabled=False)
    page.goto(EDITOR)
    enter(page, "New queue", "root.nowhere.night")
    expect(page.get_by_role("main")).to_contain_text("there is no queue 'root.nowhere'")
    expect(field(page, "New queue")).to_have_value("root.nowhere.night")
    for name in ["<b>web", "gold"]:
        enter(page, "New queue", name)
        expect(field(page, f"Capacity of root.{name}")).to_be_focused()
    fill(page, "Capacity", {"<b>web": "2w", "gold": "[memory=2Gi,vcores=2]", "default": "50"})
    field(page, "State of root.default").select_option("STOPPED")
    press(page, "Remove root.etl")
    expect(page.get_by_role("table", name="Errors")).to_contain_text("these queues mix")

    press(page, "Scheduler-wide keys")
    field(page, "legacy-queue-mode.enabled").fill("false")
    press(page, "Tree")
    press(page, "All keys of root.gold")
    field(page, "acl_submit_applications").fill(" ")
    field(page, "Key").fill("user-settings.ann.weight")
    enter(page, "Value", "heavy")
    expect(field(page, "user-settings.ann.weight")).to_have_attribute("aria-invalid", "true")
    field(page, "user-settings.ann.weight").fill("0.5")
    review_and_apply(page)
    assert keys_in_force(two) == {
        "legacy-queue-mode.enabled": "false",
        "root.queues": "default,<b>web,gold",
        "root.default.capacity": "50",
        "root.default.state": "STOPPED",
        "root.<b>web.capacity": "2w",
        "root.gold.capacity": "[memory=2Gi,vcores=2]",
        "root.gold.acl_submit_applications": " ",
        "root.gold.user-settings.ann.weight": "0.5",
    }


def test_a_busy_queue_cannot_be_removed_and_keeps_what_was_typed_for_it(two, page):
    run(two, "etl", 1)
    page.goto(EDITOR)
    fill(page, "User limit factor", {"etl": "3"})
    press(page, "Remove root.etl")
    expect(page.get_by_role("table", name="Queues")).to_contain_text("has unfinished applications")
    press(page, "Keep root.etl")
    review_and_apply(page)
    assert keys_in_force(two) == {**AS_APPLIED, "root.etl.user-limit-factor": "3"}


def test_someone_elses_change_stops_the_apply_and_costs_nothing_that_was_typed(two, page):
    page.goto(EDITOR)
    fill(page, "User limit factor", {"etl": "3", "default": "4"})
    press(page, "Review")
    theirs = {
        "root.etl.user-limit-factor": "2",
        "root.etl.capacity": "30",
        "root.default.capacity": "70",
    }
    two.command("queue", "set", *(f"{PREFIX}{key}={value}" for key, value in theirs.items()))
    press(page, "Apply")
    expect(page.get_by_role("main")).to_contain_text("It was not applied")
    clash = row(page, "Keys that both have changed", "root.etl.user-limit-factor")
    expect(clash.get_by_role("cell")).to_have_text(["not set", "2", "3"])
    assert keys_in_force(two) == {**AS_APPLIED, **theirs}

    press(page, "Keep editing")
    expect(field(page, "Capacity of root.etl")).to_have_value("30")
    review_and_apply(page)
    mine = {"root.etl.user-limit-factor": "3", "root.default.user-limit-factor": "4"}
    assert keys_in_force(two) == {**AS_APPLIED, **theirs, **mine}


def test_the_way_back_is_guarded_too(two, page):
    version = two.command("queue", "set", f"{PREFIX}root.etl.priority=1")["version"] - 1
    page.goto(f"/cluster/configuration/{version}/restore")
    two.command("queue", "set", f"{PREFIX}root.etl.priority=2")
    press(page, f"Go back to version {version}")
    expect(page.get_by_role("main")).to_contain_text("It was not applied")
    expect(row(page, "Difference", "root.etl.priority").locator("del")).to_have_text("2")
    assert keys_in_force(two)["root.etl.priority"] == "2"


def test_a_draft_follows_its_visitor_through_many_queues(two, page):
    more = [f"m{it}" for it in range(100)]
    queues = many_queues() | {f"root.t4.q24.{it}.capacity": 1 for it in more}
    # A list of several lines must come through the form as it is.
    queues |= {"root.t4.q24.queues": ",".join(more), "queue-mappings": "\nu:a:m1,\nu:b:m2\n"}
    apply(two, queues)
    before = keys_in_force(two)
    page.goto(EDITOR)
    expect(page.get_by_text("1–200 of 231 queues")).to_be_visible()  # noqa: RUF001
    press(page, "Next")
    fill(page, "Maximum", {"t4.q24.m99": "lots"})
    press(page, "Scheduler-wide keys")
    press(page, "Tree")
    enter(page, "Find", "T2.Q1")
    expect(page.get_by_text("11 queues")).to_be_visible()
    fill(page, "User limit factor", {"t2.q13": ""})
    press(page, "Review")
    expect(field(page, "Maximum of root.t4.q24.m99")).to_be_focused()
    fill(page, "Maximum", {"t4.q24.m99": "50"})
    review_and_apply(page)
    del before["root.t2.q13.user-limit-factor"]
    assert keys_in_force(two) == {**before, "root.t4.q24.m99.maximum-capacity": "50"}


def test_a_visitor_who_may_not_gets_the_reason_and_a_command_that_works(two, page_of):
    two.command("config", "set", "yarn.admin.acl=root")
    page = page_of("ann")
    page.goto(EDITOR)
    press(page, "Remove root.etl")
    enter(page, "Capacity of root.default", "100")
    expect(denial(page)).to_contain_text("is not in yarn.admin.acl")
    expect(page.get_by_role("button", name="Apply")).to_have_count(0)
    command = shlex.split(denial(page).locator("pre").inner_text())

    page.get_by_role("button", name="Keep editing").evaluate(
        "it => Object.assign(it, {name: 'confirmed', value: 'yes'})"
    )
    with page.expect_response(lambda it: it.request.method == "POST") as response:
        press(page, "Keep editing")
    assert response.value.status == 403
    assert keys_in_force(two) == AS_APPLIED
    two.command(*command[1:])
    assert keys_in_force(two) == {"root.queues": "default", "root.default.capacity": "100"}


@on_each_site(Agents, Tickets)
def test_a_fix_is_previewed_guarded_and_applied(two, page):
    app = run(two, "etl", 7)
    page.goto(f"/cluster/app/{app}")
    page.get_by_role("link", name="Find a fix").click()
    expect(page.locator("#fix")).to_contain_text("started 1 of 3 waiting containers")
    page.get_by_role("link", name="The whole ask").click()
    expect(page.locator("#fix")).to_contain_text("started 3 of 3 waiting containers")
    [change] = two.command("explain", app, "--all")["fix"]["changes"]
    expect(page.locator("#fix")).to_contain_text(change["summary"])
    expect(row(page, "What if", app)).to_contain_text("starts 3")

    two.command("queue", "set", f"{PREFIX}root.etl.priority=1")
    press(page, "Apply the fix")
    expect(page.get_by_role("main")).to_contain_text("It was not applied")
    assert "root.etl.user-limit-factor" not in keys_in_force(two)
    press(page, "Apply the fix")
    expect(page.get_by_role("table", name="Containers").locator("tbody tr")).to_have_count(8)
    assert keys_in_force(two)["root.etl.user-limit-factor"] == change["needed"]
    page.goto(f"/cluster/app/{app}/fix")
    expect(page.get_by_role("main")).to_contain_text("It needs no fix")


def test_a_fix_recommissions_a_node_but_leaves_new_ones_to_the_operator(two, page):
    on_gpu = {"queue": "default", "am-container-node-label-expression": "GPU"}
    app = two.rest().submit("true", on_gpu)
    page.goto(f"/cluster/app/{app}/fix")
    expect(page.locator("#fix")).to_contain_text(re.compile(r"Add 1 node of \(.*\) to GPU"))
    expect(page.locator("#fix")).to_contain_text("outside the console")
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)

    def run_placed(*flags):
        job = two.command("run", "-d", "-q", "default", *flags, "--", "sleep", "600")
        return two.await_ask(job["application"]["id"])

    # A node with work on it stays draining.
    run_placed("--am-place", "core-1", "--am-strict")
    two.command("node", "drain", "core-1")
    app = run_placed("--place", "core-1", "--strict")
    page.goto(f"/cluster/app/{app}/fix")
    expect(page.locator("#fix")).to_contain_text("Recommission node core-1")
    press(page, "Apply the fix")
    expect(page.get_by_role("table", name="Containers")).to_contain_text("core-1")


def test_where_the_file_is_the_store_an_edit_ends_as_its_properties(cluster, page):
    rest, file = cluster.rest(), cluster.conf / "capacity-scheduler.xml"
    page.goto(f"http://{rest.address}/cluster/scheduler/edit?partition=TASK&user.name={rest.user}")
    fill(page, "Capacity", {"batch": "50"})
    enter(page, "Capacity of root.default", "50")
    expect(row(page, "Resources", "root.batch")).to_contain_text(re.compile("1.6 GB.* → 2 GB"))
    expect(page.get_by_role("button", name="Apply")).to_have_count(0)
    shown = ElementTree.XML(f"<all>{page.locator('.properties').inner_text()}</all>")
    keys = [
        f"{PREFIX}root.{it}.accessible-node-labels.TASK.capacity" for it in ["batch", "default"]
    ]
    assert [(it.findtext("name"), it.findtext("value")) for it in shown] == [
        (key, "50") for key in keys
    ]

    page.get_by_role("button", name="Keep editing").evaluate(
        "it => Object.assign(it, {name: 'confirmed', value: 'yes'})"
    )
    press(page, "Keep editing")
    expect(page.get_by_role("alert").filter(has_text="not applied")).to_contain_text(file.name)
    assert cluster.manager.command("config", "show")["queues"] == read(file)


def test_a_new_queue_takes_work_on_a_node_manager(tmp_path, page):
    mutable = {"yarn.scheduler.configuration.store.class": "memory"}
    with running_cluster(tmp_path, settings=mutable) as cluster:
        cluster.add_nodes({"node-1": 4096})
        rest, ran = cluster.rest(), tmp_path / "ran"
        page.goto(f"http://{rest.address}/cluster/scheduler/edit?user.name={rest.user}")
        enter(page, "New queue", "batch")
        fill(page, "Capacity", {"batch": "25", "default": "75"})
        press(page, "Review")
        expect(row(page, "Resources", "root.batch")).to_contain_text("new → 1 GB")
        press(page, "Apply")
        stored = rest.get("scheduler-conf")["property"]
        assert {"name": f"{PREFIX}root.queues", "value": "default,batch"} in stored
        rest.submit(f"touch {ran}; sleep 600", {"queue": "batch"})
        wait_until("the AM to start on the NodeManager", ran.exists)
