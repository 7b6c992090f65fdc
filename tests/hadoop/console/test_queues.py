"""The pages that show queues, the configuration and scaling advice."""

import re

import pytest
from playwright.sync_api import expect

from .queues import PREFIX, TWO_QUEUES, apply, many_queues, row, with_two_queues
from .sites import Agents, Machine, on_each_site

pytestmark = [pytest.mark.heddle_only, on_each_site(Agents)]


@pytest.fixture
def two(site):
    with with_two_queues(site) as cluster:
        yield cluster


def test_configuration_has_the_author_and_every_warning_of_the_command(two, page):
    pairs = [*TWO_QUEUES.items(), ("root.etl.capacity", 25), ("root.etl.capacty", 1)]
    entries = (f"<property><name>{PREFIX}{k}</name><value>{v}</value></property>" for k, v in pairs)
    file = two.root / "twice.xml"
    file.write_text(f"<configuration>{''.join(entries)}</configuration>")
    page.goto("/cluster/configuration")
    expect(page.get_by_role("main")).to_contain_text("draws no warning")

    printed = two.command("queue", "apply", str(file))
    # Only the reader of the file can see the first.
    assert [it["problem"][:12] for it in printed["warnings"]] == ["is set twice", "is not a kno"]
    warnings = page.get_by_role("table", name="Warnings")
    for warning in printed["warnings"]:
        expect(warnings).to_contain_text(warning["problem"])
    latest = row(page, "History", f"Version {printed['version']} in force")
    expect(latest).to_contain_text(two.author)

    two.command("queue", "set", f"{PREFIX}root.etl.capacity=25", f"{PREFIX}root.etl.capacty=")
    expect(page.get_by_role("main")).to_contain_text("draws no warning")


def test_125_queues_have_their_warnings_grouped_and_their_whole_change_shown(two, page):
    before, after = TWO_QUEUES, many_queues()
    assert len(apply(two, after)["warnings"]) == 248
    page.goto("/cluster/configuration")
    expect(page.get_by_role("heading", name="248 warnings")).to_be_visible()
    groups = page.get_by_role("table", name="Warnings").locator("tbody tr")
    expect(groups).to_have_count(2)
    expect(page.get_by_role("heading", name="History")).to_be_in_viewport()
    groups.first.get_by_text("123 more like it").click()
    expect(groups.first.get_by_role("listitem")).to_have_count(123)

    changed = before.keys() | after.keys()
    page.get_by_role("link", name=f"{len(changed)} keys").click()
    listed = page.get_by_role("table", name="Difference").get_by_role("rowheader")
    expect(listed).to_have_text(sorted(changed))


def test_a_partition_has_its_own_counts_and_each_leads_to_that_many(two, page):
    running = [two.start_job(queue=queue) for queue in ["etl", "default"]]
    for app in running:
        two.await_ask(app)
    on_gpu = {"queue": "etl", "am-container-node-label-expression": "GPU"}
    accepted = two.rest().submit("sleep 600", on_gpu)
    for partition, queue, state, apps in [
        ("CORE", "root", "Running", running),
        ("CORE", "etl", "Running", running[:1]),
        ("GPU", "root", "Accepted", [accepted]),
    ]:
        page.goto(f"/cluster/scheduler?partition={partition}")
        count = row(page, "Queues", queue).locator(f"[data-label={state}]")
        expect(count).to_have_text(str(len(apps)))
        count.get_by_role("link").click()
        expect(page.get_by_role("rowheader")).to_have_text(sorted(apps, reverse=True))
    page.goto("/cluster/scheduler?partition=GPU")
    expect(row(page, "Queues", "root").locator("[data-label=Running]")).to_have_text("0")


def test_the_view_stays_on_the_partition_that_it_chose(two, page):
    page.goto("/cluster/scheduler")
    chosen = page.get_by_role("navigation", name="Partition").locator("[aria-current]")
    expect(chosen).to_have_text("CORE")
    two.command("label", "map", *(f"{it}=GPU" for it in two.nodes.values()))
    expect(page.get_by_role("main")).to_contain_text("This partition has no active node")
    expect(chosen).to_have_text("CORE")
    two.command("label", "unmap", *two.nodes.values())


def test_advice_says_what_to_add_and_leads_to_the_drain_of_idle_nodes(two, page):
    page.goto("/cluster/advice")
    core, gpu = (row(page, "Scaling advice", it) for it in ["CORE", "GPU"])
    expect(core).to_contain_text("2 nodes could be drained")
    expect(gpu).to_contain_text("Add none, and drain none")
    core.get_by_role("link", name="2", exact=True).click()
    expect(page.get_by_role("rowheader")).to_have_count(2)
    page.go_back()
    core.get_by_role("link", name="Drain 2 nodes").click()
    for node in two.nodes.values():
        expect(page.get_by_role("main")).to_contain_text(node)

    page.goto("/cluster/advice")
    on_gpu = {"queue": "default", "am-container-node-label-expression": "GPU"}
    two.rest().submit("sleep 600", on_gpu)
    expect(gpu).to_contain_text(re.compile(r"Add 1 node of .*assumed.*to place 1 container\."))
    advised = {it["name"]: it["nodes_to_add"] for it in two.command("advise")["partitions"]}
    assert advised == {"": 0, "CORE": 0, "GPU": 1}


def test_what_a_job_has_stands_apart_from_what_it_has_reserved(two, page):
    two.command("queue", "set", f"{PREFIX}root.etl.user-limit-factor=4")
    # No node then has 4 GB free, though the partition has.
    two.await_ask(two.start_job(tasks=2, memory_gb=5))
    app = two.await_ask(two.start_job(queue="etl", memory_gb=4))
    page.goto(f"/cluster/app/{app}")
    expect(page.locator("#about dl")).to_contain_text("Allocated1 GB, 1 vcoreReserved4 GB")


def test_with_acls_a_users_own_job_opens_and_anothers_does_not(two, page_of):
    apply(two, {**TWO_QUEUES, "root.acl_administer_queue": " "})
    two.command("config", "set", "yarn.acl.enable=true", f"yarn.admin.acl={two.admin}")
    on_gpu = {"queue": "etl", "am-container-node-label-expression": "GPU"}
    own, other = (two.rest(user).submit("true", on_gpu) for user in ["ann", "bob"])
    page = page_of("ann")
    page.goto("/cluster/apps")
    page.get_by_role("link", name=own).click()
    expect(page.locator("#visitor")).to_have_text("Signed in as ann")
    expect(page.get_by_role("heading", name="Why it is waiting")).to_be_visible()
    assert page.goto(f"/cluster/app/{other}").status == 403


@pytest.mark.parametrize("path", ["scheduler", "scheduler/edit", "configuration", "advice"])
def test_a_long_name_leaves_a_phone_nothing_to_scroll_sideways(two, page, path):
    name = "q" * 200
    apply(two, {"root.queues": name, f"root.{name}.capacity": 100, f"root.{name}.capacty": 1})
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"/cluster/{path}")
    expect(page.get_by_role("table").first).to_be_visible()
    overflows = "it => it.scrollWidth > it.clientWidth"
    assert not any(it.evaluate(overflows) for it in page.locator("html, .scroll").all())
    assert not re.search("`|DEFAULT_PARTITION", page.get_by_role("main").inner_text())


def test_a_queue_just_over_a_large_guarantee_says_by_how_much(two, page):
    gigabytes = {"node": 6144, "guaranteed": 1536, "used": 1576}
    two.command("config", "set", f"yarn.scheduler.maximum-allocation-mb={gigabytes['node'] * 1024}")
    two.command("queue", "set", f"{PREFIX}root.etl.user-limit-factor=2")
    two.add_nodes({"large": Machine(claim="GPU", memory_gb=gigabytes["node"])})
    large = {"memory": gigabytes["used"] * 1024, "vCores": 1}
    fields = {"queue": "etl", "am-container-node-label-expression": "GPU", "resource": large}
    two.rest().submit("sleep 600", fields)

    page.goto("/cluster/scheduler?partition=GPU&resource=memory-mb")
    etl = row(page, "Queues", "etl")
    expect(etl.locator("[data-label=Used]")).to_have_text("1,576 GB 40 GB over its guarantee")
    expect(etl.locator("[data-label=Guaranteed]")).to_have_text(f"{gigabytes['guaranteed']:,} GB")
    expect(row(page, "Queues", "default")).not_to_contain_text("over")
