"""Every page, by keyboard and under axe-core. Pages are found by their links, so none is missed."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support import jvm
from support.browser import press
from support.rest import Rest

pytestmark = pytest.mark.heddle_only

AXE = jvm.CACHE / "axe-core/node_modules/axe-core/axe.min.js"
LOOKS = {"light": {"width": 1280, "height": 720}, "dark": {"width": 375, "height": 667}}
# The crawl must reach these, or it has stopped short.
DEEPEST = [
    "/cluster/app/ID/kill",
    "/cluster/app/ID/fix",
    "/cluster/app/ID/logs/ID",
    "/cluster/configuration/ID/restore",
    "/cluster/labels/rule",
    "/cluster/leader",
    "/cluster/scheduler/edit",
]

VIOLATIONS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations.map(
    it => `${it.id}: ${it.nodes[0].html.slice(0, 200)}: ${it.nodes[0].failureSummary}`)"""
# A group of radio buttons is one stop, and the arrow keys move within it.
WATCH_FOCUS = """() => {
    const controls = document.querySelectorAll("a[href], button, input, select, textarea, summary");
    window.unreached = new Set([...controls].filter(it => it.checkVisibility() && !it.disabled));
    // A page may have put the focus on a field, and the tour begins at the top.
    Object.assign(document.body, { tabIndex: -1 }).focus();
    document.addEventListener("focusin", ({ target }) => {
        if (getComputedStyle(target).outlineStyle === "none") return;
        const group = target.type === "radio" ? document.getElementsByName(target.name) : [target];
        for (const it of group) unreached.delete(it);
    });
    return unreached.size + document.querySelectorAll("[tabindex='0']").length;
}"""
RAW_NOTATION = """() => {
    const page = document.body.cloneNode(true);
    for (const theirs of page.querySelectorAll("pre, code, bdi, textarea")) theirs.remove();
    const raw = /.{0,30}(`|<DEFAULT_|<memory:|(?<![\\w,.])1 (node|application|container)s)/g;
    return page.textContent.match(raw) ?? [];
}"""


def shape(url):
    return re.sub(r"/(application_\w+|container_\w+|\d+)", "/ID", urlsplit(url).path)


def faults_of(page):
    page.evaluate(AXE.read_text())
    faults = [f"raw text: {it}" for it in page.evaluate(RAW_NOTATION)]
    for scheme, size in LOOKS.items():
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        faults += [f"{scheme}, {size['width']} wide: {it}" for it in page.evaluate(VIOLATIONS)]
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            faults.append(f"it scrolls sideways at {size['width']}")
    page.set_viewport_size(LOOKS["light"])
    for _ in range(page.evaluate(WATCH_FOCUS)):
        page.keyboard.press("Tab")
    unreached = page.evaluate("[...unreached].map(it => it.outerHTML)")
    return faults + [f"Tab does not reach or mark {it}" for it in unreached]


def test_the_checks_find_what_is_wrong_with_a_bad_page(page):
    page.set_content('<input><a href="#" tabindex="-1">1 nodes</a><hr width="2000">')
    found = "\n".join(faults_of(page))
    for fault in ["wide: label:", "scrolls sideways", "raw text: 1 nodes", "Tab does not reach"]:
        assert fault in found


def test_every_page_works_by_keyboard_and_passes_axe(native, page):
    address = native.http[native.leader()]
    origin = f"http://{address}/cluster"
    failed = native.command("run", "--detach", "--retries", "0", "--", "false")["application"]["id"]
    waiting = native.command("run", "--detach", "--label", "GPU", "--", "true")["application"]["id"]
    native.command("config", "set", "yarn.scheduler.capacity.root.default.capacty=5")
    native.add_agent("sick", "--health-command", "false", "--label", "GUP")
    Rest(address).await_state(failed, "FINISHED")
    Rest(address).await_state(waiting, "RUNNING")

    # These are states of pages, and pages that only a form leads to.
    places = [
        f"/app/{waiting}/kill",
        "?user.name=root",
        f"/app/{waiting}/kill",
        f"/app/{failed}",
        f"/app/{waiting}",
        "/app/application_1_1",
        "/apps?queue=none&state=failed",
        "/apps",
        "/configuration/1",
        "/nodes/change?action=drain&node=core-1",
        "/nodes/change?action=relabel&matching=%3F",
    ]
    urls, faults = [origin + it for it in places], {}
    # No update arrives, so that no page changes while it is checked.
    page.add_init_script("window.fetch = () => new Promise(() => {})")
    for url in urls:
        page.goto(url)
        for link in page.evaluate("[...document.links].map(it => it.href)"):
            if link.startswith(origin) and shape(link) not in map(shape, urls):
                urls.append(link)
        if found := faults_of(page):
            faults[url.removeprefix(origin)] = found

    page.goto(f"{origin}/scheduler/edit")
    for capacity, button in [("lots", "Review"), ("100", "All keys of root.default")]:
        page.get_by_label("Capacity of root.default", exact=True).fill(capacity)
        with page.expect_navigation():
            page.get_by_role("button", name=button).first.click()
        if found := faults_of(page):
            faults[f"the editor after {button}"] = found
    page.goto(f"{origin}/scheduler/edit")
    page.get_by_label("Maximum of root.default").fill("50")
    press(page, "Review")
    expect(page.get_by_role("heading", name="What it would do")).to_be_visible()
    if found := faults_of(page):
        faults["the editor's review"] = found
    assert not faults, "\n".join(f"{url}: {it}" for url, found in faults.items() for it in found)
    assert set(DEEPEST) - set(map(shape, urls)) == set()
