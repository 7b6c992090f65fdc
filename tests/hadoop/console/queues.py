"""What the tests of the queue pages and of the editor share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Locator, Page

from support.site import write_queues

from .sites import Site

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


def apply(site: Site, queues: Mapping[str, object]) -> Any:
    write_queues(site.root, queues)
    return site.command("queue", "apply", str(site.root / "capacity-scheduler.xml"))


def keys_in_force(site: Site) -> dict[str, str]:
    queues = site.command("config", "show")["queues"]
    return {key.removeprefix(PREFIX): value for key, value in queues.items()}


def press(page: Page, name: str) -> None:
    """By keyboard. It waits for the next page, which often has the same fields as this one."""
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).press("Enter")


def row(page: Page, table: str, heading: str) -> Locator:
    rows = page.get_by_role("table", name=table, exact=True).get_by_role("row")
    return rows.filter(has=page.get_by_role("rowheader", name=heading, exact=True))


def run(site: Site, queue: str, tasks: int) -> str:
    """Starts tasks of 1 GB that never end, and waits until the AM has asked for them."""
    return site.await_ask(site.start_job(queue=queue, tasks=tasks))


@contextmanager
def with_two_queues(site: Site) -> Iterator[Site]:
    """Gives root.etl a quarter of each partition, and leaves no application behind."""
    apply(site, TWO_QUEUES)
    yield site
    site.kill_applications()
