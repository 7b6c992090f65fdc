"""What a page shows at a glance must be true, also when the cluster is in trouble."""

import re

import pytest
from playwright.sync_api import expect

from .sites import Agents, Machine, Tickets, on_each_site

pytestmark = [pytest.mark.heddle_only, on_each_site(Agents, Tickets)]

PHONE = {"width": 375, "height": 667}


def test_the_default_partition_keeps_its_card_when_its_nodes_fall_ill(site, page):
    page.goto("/cluster")
    card = page.get_by_role("article").filter(has_text="(default)")
    expect(card).to_have_count(0)
    illness = site.root / "illness"
    site.add_nodes({"plain": Machine(illness=illness)})
    expect(card).to_contain_text("1 active node")

    illness.touch()
    expect(card).to_contain_text("0 active nodes")
    card.get_by_role("link", name="1 unhealthy").click()
    expect(page.get_by_role("rowheader")).to_have_text([re.compile(site.nodes["plain"])])


def test_a_misspelt_claim_is_shown_with_why_it_was_refused(site, page):
    site.add_nodes({"typo": Machine(claim="GUP")})
    page.goto("/cluster/nodes?q=gup")
    row = page.get_by_role("row", name=site.nodes["typo"])
    expect(row).to_contain_text("'GUP' was not taken: the cluster has no such label yet.")
    expect(row).to_contain_text("Did it mean GPU?")


def test_long_names_stay_within_a_phone_and_a_desktop_beside_their_state(site, page):
    label = "L" * 255
    site.command("label", "add", label)
    site.add_nodes({"h" * 60: Machine(claim=label, rack="/" + "r" * 100)})
    fields = {"application-name": "n" * 1000, "am-container-node-label-expression": "GPU"}
    site.rest("u" * 100).submit("true", fields)
    overflowing = """[...document.querySelectorAll("html, .card, .scroll:has(.list)")]
        .filter(it => it.scrollWidth > it.clientWidth).map(it => it.className || it.tagName)"""
    for size in [{"width": 1280, "height": 720}, PHONE]:
        page.set_viewport_size(size)
        for place, state in [("", None), ("/nodes?q=hhh", "running"), ("/apps", "accepted")]:
            page.goto(f"/cluster{place}")
            assert page.evaluate(overflowing) == [], (size, place)
            if state:
                expect(page.locator(".badge", has_text=state)).to_be_in_viewport(ratio=1)


def test_a_paused_page_gives_its_age(site, page):
    page.clock.install()
    page.goto("/cluster")
    with page.expect_request_finished():
        page.get_by_role("button", name="Pause").click()
    # The click fetches the page once more, and nothing else may be under way when time jumps.
    expect(page.locator("#paused")).to_contain_text(re.compile(r"Paused.*, [1-9]\d* s ago"))
    page.clock.fast_forward("05:00")
    expect(page.locator("#paused")).to_contain_text("5 min ago")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#paused")).to_be_hidden()


def test_a_lone_leader_says_so_on_a_scrolled_page(site, page_of):
    leader, followers = site.leader(), site.followers()
    page = page_of(site.admin, via=leader)
    page.set_viewport_size(PHONE)
    page.goto("/cluster")
    own = page.get_by_role("table", name="Replicas").get_by_role("row", name=leader)
    expect(own.locator(".badge")).to_have_text("leader")
    expect(page.get_by_role("link", name="Make leader")).to_have_count(2)
    page.get_by_role("article").last.scroll_into_view_if_needed()
    expect(page.get_by_role("banner")).not_to_be_in_viewport()

    for replica in followers:
        site.kill(replica)
    sign = page.get_by_role("alert").locator("p", has_text="No quorum")
    expect(sign).to_be_in_viewport(ratio=1)
    expect(sign).to_contain_text(re.compile(r"These figures are \d+ s old"))
    expect(own.locator(".badge")).to_have_text("no quorum")
    expect(page.locator("#replica")).to_contain_text("no quorum")


def test_another_replica_has_the_same_page_for_the_same_visitor(site, page_of):
    lost, other = site.followers()[0], site.leader()
    page = page_of("ann", via=lost)
    page.goto("/cluster/nodes")
    page.get_by_role("searchbox").fill("core-2")
    expect(page.get_by_role("rowheader")).to_have_count(1)

    site.kill(lost)
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"as it was at .*, \d+ s ago"))
    page.get_by_role("alert").get_by_role("link", name=other).click()
    expect(page).to_have_url(re.compile(f"^{site.url(other)}/cluster/nodes"))
    expect(page.get_by_role("rowheader")).to_have_text([re.compile(site.nodes["core-2"])])
    expect(page.get_by_role("banner")).to_contain_text("ann")
