"""A stock timeline server, and what it and version 2's collectors have stored."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from . import jvm, site
from .ports import free_port
from .process import Process
from .site import NM, Settings
from .wait import PATIENCE_S

TS = "yarn.timeline-service."
V2 = "org.apache.hadoop.yarn.server.timelineservice"


class TimelineServer:
    """Version 1, on its default store. It shows aggregated logs too."""

    def __init__(self, root: Path, settings: Settings):
        self._ports = {"address": free_port(), "webapp.address": free_port()}
        self.settings: Settings = {
            f"{TS}enabled": True,
            f"{TS}generic-application-history.enabled": True,
            f"{TS}hostname": "127.0.0.1",
            **{f"{TS}{name}": f"127.0.0.1:{port}" for name, port in self._ports.items()},
        }
        site.write(root / "core-site.xml", site.core_site(root))
        site.write(root / "yarn-site.xml", {**self.settings, **settings})
        main = "org.apache.hadoop.yarn.server.applicationhistoryservice.ApplicationHistoryServer"
        self.process = Process(
            jvm.hadoop_command(root, main), root / "timeline.log", jvm.environment(root)
        )

    def await_ports(self) -> None:
        self.process.await_ports(*self._ports.values())

    def entities(self, kind: str, app: str) -> dict[str, Any]:
        """The entities of this type that are the application or belong to it, by id."""
        url = f"http://127.0.0.1:{self._ports['webapp.address']}/ws/v1/timeline/{kind}"
        with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE_S) as answer:
            found = json.load(answer)["entities"]
        return {it["entity"]: it for it in found if app.removeprefix("application") in it["entity"]}


@contextmanager
def timeline_server(root: Path, settings: Settings | None = None) -> Iterator[TimelineServer]:
    """Does not wait for it to start."""
    server = TimelineServer(root, settings or {})
    try:
        yield server
    finally:
        server.process.kill()


def written_to(store: Path) -> Settings:
    """Has version 2 write files under `store`."""
    return {
        f"{TS}writer.class": f"{V2}.storage.FileSystemTimelineWriterImpl",
        f"{TS}fs-writer.root-dir": store,
    }


def with_collectors(store: Path) -> Settings:
    """For one NodeManager."""
    return {
        **written_to(store),
        f"{NM}aux-services": "timeline_collector",
        f"{NM}aux-services.timeline_collector.class": (
            f"{V2}.collector.PerNodeTimelineCollectorsAuxService"
        ),
        f"{NM}collector-service.address": f"127.0.0.1:{free_port()}",
        f"{TS}collector.bind-host": "127.0.0.1",
    }


def stored_records(store: Path, app: str) -> Iterator[tuple[str, Any]]:
    """Each write of an entity of the application's, with the entity's place in the store."""
    for path in sorted(store.glob(f"entities/**/{app}/*/*.thist")):
        try:
            lines = path.read_text().splitlines()
        except FileNotFoundError:
            # The writer replaces a file at each write.
            continue
        yield from ((str(path.relative_to(store)), json.loads(line)) for line in lines)
