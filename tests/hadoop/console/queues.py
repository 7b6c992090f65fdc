"""What the tests of the queue pages and of the editor share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Locator, Page

from support import site
from support.native import Native
from support.rest import Rest
from support.wait import wait_until

PREFIX = "yarn.scheduler.capacity."
TWO_QUEUES = {"root.queues": "etl,default", "root.etl.capacity": 25, "root.default.capacity": 75}


def many_queues() -> dict[str, object]:
    """125 leaves under 5 parents. Only the first has a share of CORE or of GPU."""
    keys: dict[str, object] = {"root.queues": ",".join(f"t{team}" for team in range(5))}
    for team in range(5):
        keys[f"root.t{team}.queues"] = ",".join(f"q{leaf}" for leaf in range(25))
        keys[f"root.t{team}.capacity"] = 20
        for leaf in range(25):
            keys[f"root.t{team}.q{leaf}.capacity"] = 4
            keys[f"root.t{team}.q{leaf}.user-limit-factor"] = 2
    for queue in ["root.t0", "root.t0.q0"]:
        keys |= {f"{queue}.accessible-node-labels.{it}.capacity": 100 for it in ["CORE", "GPU"]}
    return keys


def apply(native: Native, queues: Mapping[str, object]) -> Any:
    site.write_queues(native.root, queues)
    return native.command("queue", "apply", str(native.root / "capacity-scheduler.xml"))


def keys_in_force(native: Native) -> dict[str, str]:
    queues = native.command("config", "show")["queues"]
    return {key.removeprefix(PREFIX): value for key, value in queues.items()}


def visit(page: Page, native: Native, path: str, user: str = "root") -> None:
    joint = "&" if "?" in path else "?"
    page.goto(f"http://{native.http['rm2']}/cluster/{path}{joint}user.name={user}")


def press(page: Page, name: str) -> None:
    """By keyboard. It waits for the next page, which often has the same fields as this one."""
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).press("Enter")


def row(page: Page, table: str, heading: str) -> Locator:
    rows = page.get_by_role("table", name=table, exact=True).get_by_role("row")
    return rows.filter(has=page.get_by_role("rowheader", name=heading, exact=True))


def run(native: Native, queue: str, tasks: int, *flags: str) -> str:
    """Starts tasks of 1 GB that never end, and waits until the AM has asked for them."""
    command = ["run", "-d", "-q", queue, "-n", str(tasks), *flags, "--", "sleep", "600"]
    app = str(native.command(*command)["application"]["id"])

    def has_asked() -> bool:
        report = Rest(native.http["rm2"]).get(f"apps/{app}")["app"]
        return bool(report["runningContainers"] > 1 or report.get("resourceRequests"))

    Rest(native.http["rm2"]).await_state(app, "RUNNING")
    wait_until(f"{app} to ask for its tasks", has_asked)
    return app


@contextmanager
def with_two_queues(native: Native) -> Iterator[Native]:
    """Gives root.etl a quarter of each partition, and leaves no application behind."""
    apply(native, TWO_QUEUES)
    yield native
    unfinished = Rest(native.http["rm2"], "root").get("apps?states=ACCEPTED,RUNNING")["apps"]
    for app in (unfinished or {}).get("app", []):
        native.command("app", "kill", app["id"])
