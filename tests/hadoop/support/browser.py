"""A browser for the tests outside console/, and what the tests of the console's changes share."""

import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import BrowserContext, BrowserType, Locator, Page, expect, sync_playwright

from .wait import PATIENCE_S

expect.set_options(timeout=PATIENCE_S * 1000)

TWO_QUEUES = [
    f"yarn.scheduler.capacity.root.{setting}"
    for setting in ["queues=default,batch", "default.capacity=50", "batch.capacity=50"]
]
QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
# Chromium loads GSSAPI only in a profile that has been asked to negotiate before.
NEGOTIATING = {
    "auth": {"server_allowlist": "localhost", "disable_negotiate_cname_lookup": True},
    "net": {"received_http_auth_negotiate_headers": True},
}

# Each try is one that would work if the page shared the console's origin.
MEDDLER = """<!doctype html><title>An AM's page</title><script>
async function meddle(origin, app) {
  const [kill, state] = [`/cluster/app/${app}/kill`, `/ws/v1/cluster/apps/${app}/state`];
  const read = async (path, options) => {
    try {
      const answer = await fetch(origin + path, { credentials: "include", ...options });
      return answer.ok ? await answer.text() : "";
    } catch {
      return "";
    }
  };
  const json = { "Content-Type": "application/json" };
  const learnt = [
    await read(`/cluster/app/${app}`),
    await read(state),
    await read(`/proxy/${app}/`),
    await read(`/proxy/${app}/?op=GETDELEGATIONTOKEN`),
    await read(state, { method: "PUT", headers: json, body: '{"state": "KILLED"}' }),
    await read(kill, { method: "POST", body: new URLSearchParams({ confirmed: "yes" }) }),
  ];
  return learnt.join("");
}
function post(action) {
  const form = Object.assign(document.createElement("form"), { action, method: "post" });
  document.body.append(form);
  form.submit();
}
</script>"""


@contextmanager
def profile(
    chromium: BrowserType, login: Mapping[str, str] | None, **options: Any
) -> Iterator[BrowserContext]:
    """With a `login`, it shows that ticket to localhost, which only a lasting profile does."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "Local State").write_text(json.dumps(NEGOTIATING if login else {}))
        with chromium.launch_persistent_context(
            folder,
            executable_path=shutil.which("chromium"),
            args=QUIET,
            env={**os.environ, **(login or {})},
            ignore_https_errors=True,
            **options,
        ) as context:
            context.set_default_timeout(PATIENCE_S * 1000)
            yield context


@contextmanager
def browsing(login: Mapping[str, str] | None = None) -> Iterator[Page]:
    with sync_playwright() as playwright, profile(playwright.chromium, login) as context:
        yield context.new_page()


def origin_of(url: str) -> str:
    return "://".join(urlsplit(url)[:2])


def open_masters_page(page: Page, tracking_url: str) -> list[object]:
    """Requires an origin of its own, with storage. The list gathers its scripts' errors."""
    errors: list[object] = []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(tracking_url)
    assert page.evaluate("origin") not in {"null", origin_of(tracking_url)}
    assert page.evaluate("localStorage.setItem('a', 'b'), localStorage.getItem('a')") == "b"
    return errors


def press(page: Page, button: str) -> None:
    """By keyboard."""
    page.get_by_role("button", name=button).press("Enter")


def notice(page: Page) -> Locator:
    """What the last change did."""
    return page.locator("#done")


def make_each_change(page: Page, console: str, app: str, node: str, heir: str) -> list[str]:
    """To another user's `app`, which runs on `node`. Returns how each audit record must begin."""
    changes = [
        (f"app/{app}/move?queue=root.batch", "Move", f"moved {app} to root.batch"),
        (f"app/{app}/priority?priority=3", "Set the priority", "asked for priority 3"),
        ("labels/add?name=spot", "Add the label", "added labels spot"),
        ("labels/rule?name=cheap&host=s-*&label=spot", "Set the rule", "set rule cheap"),
        ("labels/rule/remove?name=cheap", "Remove the rule", "removed rule cheap"),
        (f"nodes/change?node={node}&action=relabel&label=spot", "Relabel", f"mapped {node}=spot"),
        (f"nodes/change?node={node}&action=relabel&label=(unmapped)", "Relabel", f"mapped {node} "),
        ("labels/remove?name=spot", "Remove the label", "removed labels spot"),
        (f"nodes/change?node={node}&action=drain", "Drain", f"drained {node}"),
        (f"nodes/change?node={node}&action=recommission", "Recommission", f"recommissioned {node}"),
        (f"app/{app}/kill", "Kill the application", f"killed {app}"),
        (f"leader?to={heir}", "Hand over the lead", f"made {heir} the leader"),
    ]
    for place, button, _ in changes:
        page.goto(f"{console}/{place}")
        press(page, button)
        expect(notice(page)).to_be_visible()
    return [record for *_, record in changes]


def check_audited(records: list[Mapping[str, str]], beginnings: list[str], by: str) -> None:
    """The latest records are these, and all by one author."""
    latest = zip(records[-len(beginnings) :], beginnings, strict=True)
    assert [(it["by"], it["what"][: len(start)]) for it, start in latest] == [
        (by, start) for start in beginnings
    ]


def denial(page: Page) -> Locator:
    return page.locator("#denied")


class _Meddler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        # A policy of its own must not take the place of the proxy's.
        self.send_header("Content-Security-Policy", "object-src 'none'")
        self.end_headers()
        self.wfile.write(MEDDLER.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def meddling_pages() -> Iterator[int]:
    """The port of pages for an AM that would like to use its visitor's authority."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Meddler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def meddle(page: Page, console: str, victim: str) -> None:
    """Has such a page try to read and to kill `victim`, and requires that it gets nowhere."""
    for origin in [origin_of(page.url), console]:
        assert page.evaluate("it => meddle(...it)", [origin, victim]) == ""
    kill = f"{console}/cluster/app/{victim}/kill"
    with page.expect_response(kill) as posted:
        page.evaluate("it => post(it)", kill)
    assert posted.value.status == 403
    expect(page.get_by_text("only the console's own pages may send this form")).to_be_visible()
