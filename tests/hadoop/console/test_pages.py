"""What every page of the console does."""

import re

import pytest
from playwright.sync_api import expect

from support.rest import Rest

pytestmark = pytest.mark.heddle_only

MARKUP = '<img src=x onerror=alert(1)><b>"bold"</b>&amp;'


def test_each_page_opens_by_keyboard_and_loads_nothing_from_elsewhere(native, page):
    origin, asked = f"http://{native.http[native.follower()]}/", []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(origin)
    pages = {
        "Overview": "2 active nodes",
        "Queues": "16 GB",
        "Nodes": "rule on-demand",
        "Labels": "on-demand",
        "Applications": "application",
        "Advice": "CORE",
        "Configuration": "in force",
    }
    for position, (name, words) in enumerate(pages.items()):
        # The link that skips to the content, and the logo, come first.
        for _ in range(position + 3):
            page.keyboard.press("Tab")
        expect(page.locator(":focus")).to_have_text(name)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page).to_have_title(f"{name} · suite")
        expect(page.get_by_role("main")).to_contain_text(words)
    assert [url for url in asked if not url.startswith(origin)] == []


def test_a_link_to_stocks_newer_interface_leads_to_the_same_page_here(native, page):
    address = native.http[native.follower()]
    app = Rest(address).submit("true", {})
    for place, own in {
        f"yarn-app/{app}/attempts": f"app/{app}",
        "yarn-nodes/table": "nodes",
    }.items():
        page.goto(f"http://{address}/ui2/#/{place}")
        expect(page).to_have_url(f"http://{address}/cluster/{own}")


def test_it_follows_the_colour_scheme(native, page):
    page.goto(f"http://{native.http['rm1']}/cluster")
    for scheme, is_bright in [("light", True), ("dark", False)]:
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.findall(r"\d+", colour)[0]) > 128) == is_bright


def test_a_search_narrows_the_nodes_and_outlasts_an_update(native, page):
    page.goto(f"http://{native.http['rm1']}/cluster/nodes")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(2)
    page.keyboard.press("/")
    page.keyboard.type("CORE-2 market=on")
    expect(rows).to_have_text([re.compile("core-2")])

    native.command("label", "map", "core-2=CORE")
    expect(rows).to_have_text([re.compile("host mapping")])
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("CORE-2 market=on")


def test_a_stuck_application_says_why_and_its_name_stays_text(native, page):
    address = native.http[native.follower()]
    page.goto(f"http://{address}/cluster/apps")
    fields = {
        "application-name": MARKUP,
        "application-type": MARKUP,
        "application-tags": {"tag": MARKUP},
        "am-container-node-label-expression": "GPU",
    }
    app = Rest(address, "ann").submit("sleep 600", fields)
    # It arrives through an update, and then through a whole page.
    expect(page.get_by_role("cell", name=MARKUP, exact=True)).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)
    page.get_by_role("link", name=app).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)

    first = page.locator("main section").first
    expect(first).to_contain_text("Why it is waiting")
    expect(first).to_contain_text("GPU has no active node")
    native.command("label", "map", "core-1=GPU")
    expect(page.get_by_role("table", name="Containers")).to_contain_text("core-1")
    native.command("app", "kill", app)
    native.command("label", "unmap", "core-1")
    expect(first).to_contain_text("How it ended")


def test_a_change_of_configuration_and_its_warning_appear(native, page):
    page.goto(f"http://{native.http['rm1']}/cluster/configuration")
    native.command("config", "set", "yarn.scheduler.capacity.root.default.capacty=5")
    expect(page.get_by_role("table", name="Warnings")).to_contain_text("capacty")
    page.get_by_text("1 key").click()
    expect(page.locator("ins")).to_have_text("5")


def test_it_shows_a_new_leader_and_then_the_loss_of_the_quorum_and_of_its_replica(native, page):
    old, watched = native.leader(), native.follower()
    page.goto(f"http://{native.http[watched]}/cluster")
    replicas, leaders = (page.get_by_role("table", name=it) for it in ["Replicas", "Leaders"])
    alert = page.get_by_role("alert")

    native.replicas[old].kill()
    expect(replicas.get_by_role("row", name=old)).to_contain_text("out of touch")
    expect(leaders.get_by_role("rowheader").first).to_have_text(native.leader())
    expect(leaders).to_contain_text(old)

    [other] = native.replicas.keys() - {old, watched}
    native.replicas[other].kill()
    expect(alert).to_contain_text("No quorum")
    expect(page.get_by_role("main")).to_contain_text("2 active nodes")
    assert page.request.get(page.url).status == 503

    native.replicas[watched].kill()
    expect(alert.get_by_text(f"Lost contact with {watched}")).to_be_visible()
    native.start()
    expect(alert.locator("p:visible")).to_have_count(0)


@pytest.mark.parametrize("same_origin", [False, True])
def test_no_page_can_change_the_cluster(native, page, same_origin):
    target, rest = native.http["rm1"], Rest(native.http["rm1"])
    node = rest.get("nodes")["nodes"]["node"][0]["id"]
    before = native.command("label", "mappings")["mappings"]
    # This page has no policy of its own to stop it.
    page.goto(f"http://{target if same_origin else native.http['rm2']}/health/live")
    url = f"http://{target}/ws/v1/cluster/nodes/{node}/replace-labels?labels=GPU"
    post = """url => {
        const form = Object.assign(document.createElement("form"), { method: "post", action: url });
        document.body.appendChild(form).submit();
    }"""
    with page.expect_response(url) as response:
        page.evaluate(post, url)
    assert response.value.status == 403
    assert native.command("label", "mappings")["mappings"] == before
