"""Four kinds of site behind one interface, so that a test is written once and runs on each.

Each begins with the nodes core-1 and core-2, of 8 GB, which a rule puts on CORE, where work goes.
No node is on GPU.
"""

import re
import shlex
import ssl
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pytest
from playwright.sync_api import Browser, BrowserContext

from support import jvm
from support.browser import profile
from support.cluster import Cluster, running_cluster
from support.managers import Heddle
from support.native import Native, native_cluster
from support.rest import Page, Rest
from support.secure import site as secure
from support.secure.kdc import HOST, principal
from support.site import NM, Settings, write_queues
from support.wait import wait_until

VIA = "rm2"
FIRST_NODES = ["core-1", "core-2"]


@dataclass(frozen=True)
class Machine:
    """It is unhealthy while the file `illness` exists. Only an agent can name its own rack."""

    market: str = "spot"
    claim: str = ""
    memory_gb: int = 8
    illness: Path | None = None
    rack: str = ""


CORE = Machine(market="on-demand")


class Site(ABC):
    """The `heddle` command runs as `admin`. The authors are how that user's changes are signed."""

    admin: ClassVar[str] = "root"
    author: ClassVar[str] = "root (unverified, from 127.0.0.1)"
    author_in_console: ClassVar[str] = "root (unverified, through the console from 127.0.0.1)"
    scheme: ClassVar[str] = "http"

    def __init__(self, replicas: Native | Heddle):
        self.root, self.command = replicas.root, replicas.command
        self.start, self.kill, self.leader = replicas.start, replicas.kill, replicas.leader
        # Each node's id by its name, which a search also finds.
        self.nodes: dict[str, str] = {}

    @classmethod
    @abstractmethod
    def running(cls, root: Path, request: pytest.FixtureRequest) -> AbstractContextManager["Site"]:
        """`request` has the fixtures that sites share."""

    @abstractmethod
    def address(self, replica: str) -> str: ...

    @abstractmethod
    def _start_node(self, name: str, machine: Machine) -> str:
        """Returns its id."""

    @abstractmethod
    def _start_job(self, queue: str, tasks: int, memory_mb: int, command: str, label: str) -> str:
        """Its AM has 1 GB, and repeats no task."""

    def url(self, replica: str) -> str:
        return f"{self.scheme}://{self.address(replica)}"

    def followers(self) -> list[str]:
        leader = self.leader()
        return [replica for replica in Heddle.IDS if replica != leader]

    def rest(self, user: str = "") -> Rest:
        return Rest(self.address(VIA), user or self.admin)

    @contextmanager
    def visitor(
        self, browser: Browser, user: str, via: str, **options: Any
    ) -> Iterator[BrowserContext]:
        """A browser that the replica `via` takes for `user`. Paths lead there."""
        with browser.new_context(base_url=self.url(via), **options) as context:
            assert context.request.get(f"/cluster/visitor?user.name={user}").ok
            yield context

    def add_nodes(self, machines: Mapping[str, Machine]) -> None:
        self.nodes |= {name: self._start_node(name, it) for name, it in machines.items()}

        def are_listed() -> bool:
            listed = {it["id"] for it in self.command("node", "list")["nodes"]}
            return listed.issuperset(self.nodes.values())

        wait_until(f"{list(machines)} to register", are_listed)

    def start_job(
        self,
        command: str = "sleep 600",
        queue: str = "default",
        tasks: int = 1,
        memory_gb: int = 1,
        label: str = "",
    ) -> str:
        """The administrator's. It does not wait."""
        return self._start_job(queue, tasks, memory_gb * 1024, command, label)

    def await_ask(self, app: str) -> str:
        """Waits until its AM has asked for its tasks."""

        def has_asked() -> bool:
            report = self.rest().get(f"apps/{app}")["app"]
            assert report["state"] in {"ACCEPTED", "RUNNING"}, report
            has_tasks = report["runningContainers"] > 1 or report.get("resourceRequests")
            return bool(report["state"] == "RUNNING" and has_tasks)

        wait_until(f"{app} to ask for its tasks", has_asked)
        return app

    def kill_applications(self) -> None:
        """Also waits until their room is free."""
        unfinished = self.rest().get("apps?states=ACCEPTED,RUNNING")["apps"]
        for app in (unfinished or {}).get("app", []):
            self.command("app", "kill", app["id"])

        def is_idle() -> bool:
            return not self.rest().get("metrics")["clusterMetrics"]["containersAllocated"]

        wait_until("the last container to end", is_idle)


class Agents(Site):
    """Agents, and visitors who claim a name."""

    def __init__(self, native: Native):
        super().__init__(native)
        self._native = native
        self.nodes = {
            it["id"].split(":")[0]: it["id"] for it in self.command("node", "list")["nodes"]
        }

    @classmethod
    @contextmanager
    def running(cls, root: Path, request: pytest.FixtureRequest) -> Iterator[Site]:
        with native_cluster(root, tls=cls.scheme == "https") as native:
            yield cls(native)

    def address(self, replica: str) -> str:
        return self._native.http[replica]

    def _start_node(self, name: str, machine: Machine) -> str:
        flags = [f"--attribute=market={machine.market}", f"--memory={machine.memory_gb}g"]
        if machine.claim:
            flags.append(f"--label={machine.claim}")
        if machine.rack:
            flags.append(f"--rack={machine.rack}")
        if machine.illness:
            flags += [f"--health-command=test ! -e {machine.illness}", "--health-interval=100ms"]
        return str(re.findall(rf"{name}:\d+", self._native.add_agent(name, *flags).output)[0])

    def _start_job(self, queue: str, tasks: int, memory_mb: int, command: str, label: str) -> str:
        flags = [f"--queue={queue}", f"--tasks={tasks}", f"--memory={memory_mb}", "--retries=0"]
        if label:
            flags.append(f"--label={label}")
        return str(self.command("run", "-d", *flags, "--", *command.split())["application"]["id"])


class Certificates(Agents):
    """Agents, and visitors who show a certificate."""

    author = author_in_console = "admin root"
    scheme = "https"

    def rest(self, user: str = "") -> Rest:
        context = ssl.create_default_context(cafile=self.root / "tls/ca.pem")
        context.load_cert_chain(self._certificate(user or self.admin))
        return Rest(self.address(VIA), tls=context)

    @contextmanager
    def visitor(
        self, browser: Browser, user: str, via: str, **options: Any
    ) -> Iterator[BrowserContext]:
        pem = self._certificate(user)
        shown = [{"origin": self.url(it), "certPath": pem, "keyPath": pem} for it in Heddle.IDS]
        options |= {"client_certificates": shown, "ignore_https_errors": True}
        with browser.new_context(base_url=self.url(via), **options) as context:
            yield context

    def _certificate(self, user: str) -> Path:
        role = "admin" if user == self.admin else "user"
        pem = self.root / f"tls/{role}-{user}.pem"
        if not pem.exists():
            self.command("certs", "issue", role, user)
        return pem


class NodeManagers(Site):
    """Stock NodeManagers, and visitors who claim a name."""

    SETTINGS: ClassVar[Settings] = {
        "yarn.scheduler.configuration.store.class": "memory",
        "yarn.scheduler.minimum-allocation-mb": 1024,
        "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
    }
    QUEUES: ClassVar[Settings] = {"root.queues": "default", "root.default.capacity": 100}
    node_host: ClassVar[str | None] = None

    def __init__(self, cluster: Cluster):
        assert isinstance(cluster.manager, Heddle)
        super().__init__(cluster.manager)
        self._cluster = cluster
        write_queues(cluster.conf, self.QUEUES)
        self.start()
        self.command("label", "add", "CORE", "GPU")
        self.command("label", "rule", "add", "core", "--attribute=market=on-demand", "--label=CORE")
        self.command("config", "set", "heddle.labels.default-expression=CORE")
        self.add_nodes(dict.fromkeys(FIRST_NODES, CORE))

    @classmethod
    @contextmanager
    def running(cls, root: Path, request: pytest.FixtureRequest) -> Iterator[Site]:
        with running_cluster(root, settings=cls.SETTINGS, kind=Heddle, started=False) as cluster:
            cluster.manager.client_env = {"HEDDLE_USER": cls.admin}
            yield cls(cluster)

    def address(self, replica: str) -> str:
        return self._cluster.manager.address(replica, "webapp.address")

    def _start_node(self, name: str, machine: Machine) -> str:
        # A NodeManager's host must resolve, so its name is an attribute.
        attributes = f"market,STRING,{machine.market}:name,STRING,{name}"
        own: dict[str, object] = {
            "node-attributes.provider": "config",
            "node-attributes.provider.configured-node-attributes": attributes,
        }
        if machine.claim:
            own["node-labels.provider"] = "config"
            own["node-labels.provider.configured-node-partition"] = machine.claim
        if machine.illness:
            script = self.root / f"{name}-health"
            script.write_text(f"#!/bin/sh\n[ ! -e {machine.illness} ] || echo ERROR: ill\n")
            script.chmod(0o755)
            own |= {"health-checker.script.path": script, "health-checker.interval-ms": 250}
        settings = {NM + key: value for key, value in own.items()}
        return self._cluster.start_node(name, machine.memory_gb * 1024, settings, self.node_host).id

    def _start_job(self, queue: str, tasks: int, memory_mb: int, command: str, label: str) -> str:
        args = [tasks, memory_mb, command, *label.split()]
        master = shlex.join(jvm.hadoop_command(self._cluster.conf, "Tasks", *args))
        return self.rest().submit(f"exec {master} 2><LOG_DIR>/stderr", {"queue": queue})


class Tickets(NodeManagers):
    """Stock NodeManagers under Kerberos, and visitors who show a ticket by SPNEGO."""

    admin = "admin"
    author = f"{principal(admin)} (by a ticket, through gRPC from 127.0.0.1)"
    author_in_console = f"{principal(admin)} (by a ticket, through the console from 127.0.0.1)"
    # The realm has keys for this host alone.
    node_host = HOST

    def __init__(self, site: secure.Site):
        self._site = site
        super().__init__(site.cluster)

    @classmethod
    @contextmanager
    def running(cls, root: Path, request: pytest.FixtureRequest) -> Iterator[Site]:
        realm, client = map(request.getfixturevalue, ["realm", "client"])
        with secure.secure_site(root, Heddle, realm, client, secure.Plan({}, cls.SETTINGS)) as site:
            yield cls(site)

    def rest(self, user: str = "") -> Rest:
        user = user or self.admin
        self._site.realm.kdc.enrol(user)
        return Negotiating(self.address(VIA), self._site, user)

    @contextmanager
    def visitor(
        self, browser: Browser, user: str, via: str, **options: Any
    ) -> Iterator[BrowserContext]:
        login = self._site.realm.kdc.login(user)
        with profile(browser.browser_type, login, base_url=self.url(via), **options) as context:
            yield context


class Negotiating(Rest):
    """Shows the ticket of `holder` with each request."""

    def __init__(self, address: str, site: secure.Site, holder: str):
        super().__init__(address)
        self._site, self._holder = site, holder

    def send(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Page:
        proof = self._site.negotiate(self._holder)
        return super().send(method, path, body, {**proof, **(headers or {})})


def on_each_site(*in_ci: type[Site]) -> pytest.MarkDecorator:
    """Gives a test each kind of `site`: these always, and the others with `--long`."""
    kinds = [
        pytest.param(kind, id=kind.__name__, marks=[] if kind in in_ci else [pytest.mark.long])
        for kind in [Agents, Certificates, NodeManagers, Tickets]
    ]
    return pytest.mark.parametrize("shared_site", kinds, indirect=True)
