"""The ResourceManager under test: three Heddle replicas or, to compare with, one stock process."""

import json
import os
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import jvm
from .ports import free_port
from .process import Process
from .site import RM, RPC_ADDRESSES, Settings
from .wait import PATIENCE_S, wait_until

HEDDLE = os.environ.get("HEDDLE_BIN", str(jvm.SUITE.parent.parent / "target/debug/heddle"))


def heddle(conf: Path, env: Mapping[str, str], *args: object) -> "subprocess.CompletedProcess[str]":
    argv = [HEDDLE, "--cluster", str(conf), "--json", *map(str, args)]
    env = {**os.environ, **env}
    return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=PATIENCE_S)


class Manager(ABC):
    """`server_env` is for Heddle's replicas, and `client_env` for the `heddle` command."""

    IDS: tuple[str, ...]

    def __init__(
        self, root: Path, conf: Path, host: str = "127.0.0.1", web: str = "webapp.address"
    ):
        self.root, self.conf, self.host, self.web = root, conf, host, web
        self.server_env: Mapping[str, str] = {}
        self.client_env: Mapping[str, str] = {}
        self._processes: dict[str, Process] = {}
        names = [*RPC_ADDRESSES, web]
        self.ports = {replica: {name: free_port() for name in names} for replica in self.IDS}

    def address(self, replica: str, name: str) -> str:
        return f"{self.host}:{self.ports[replica][name]}"

    def start(self) -> None:
        """Starts each replica that is not running, and waits until all of them serve."""
        for replica in self.IDS:
            if replica not in self._processes:
                self._processes[replica] = self._launch(replica)
        for replica in self.IDS:
            self._await_ports(replica)
        self.leader()

    def process(self, replica: str) -> Process:
        return self._processes[replica]

    def kill(self, replica: str) -> None:
        self._processes.pop(replica).kill()

    def send(self, replica: str, signal_number: signal.Signals) -> None:
        self._processes[replica].send(signal_number)

    def terminate(self, replica: str) -> None:
        """Stops a replica as an operator does, and waits for its exit."""
        self._processes.pop(replica).terminate()

    def stop(self) -> None:
        for replica in list(self._processes):
            self.kill(replica)

    def kill_leader(self) -> None:
        """Lets the others elect a leader, and then brings the killed one back."""
        self.kill(self.leader())
        if self._processes:
            self.leader()
        self.start()

    def _await_ports(self, replica: str) -> None:
        self._processes[replica].await_ports(*self.ports[replica].values())

    @abstractmethod
    def settings(self) -> Settings:
        """Its part of yarn-site.xml."""

    @abstractmethod
    def leader(self) -> str:
        """Waits until there is one."""

    @abstractmethod
    def _launch(self, replica: str) -> Process: ...


class Heddle(Manager):
    IDS = ("rm1", "rm2", "rm3")

    def settings(self) -> Settings:
        settings: dict[str, object] = {
            f"{RM}ha.enabled": True,
            f"{RM}ha.rm-ids": ",".join(self.IDS),
            f"{RM}cluster-id": "suite",
            "yarn.node-labels.configuration-type": "distributed",
        }
        for replica, ports in self.ports.items():
            settings |= {f"{RM}{name}.{replica}": self.address(replica, name) for name in ports}
            for name in ["grpc", "peer"]:
                settings[f"heddle.{name}.address.{replica}"] = f"{self.host}:{free_port()}"
        return settings

    def leader(self) -> str:
        def running_leader() -> str | None:
            # On a busy machine no replica may answer within the command's one second.
            status = heddle(self.conf, self.client_env, "status")
            leader = status.returncode == 0 and json.loads(status.stdout)["leader"]
            return str(leader) if leader in self._processes else None

        return wait_until("a leader", running_leader)

    def command(self, *args: object) -> Any:
        """Runs a `heddle` command, which must succeed, and returns its JSON."""
        result = heddle(self.conf, self.client_env, *args)
        assert result.returncode == 0, f"heddle {args}: {result.stderr}"
        return json.loads(result.stdout)

    def _launch(self, replica: str) -> Process:
        flags = ["--hadoop-conf", self.conf, "--id", replica, "--data-dir", self.root / replica]
        return Process([HEDDLE, "server", *flags], self.root / f"{replica}.log", self.server_env)


class TwoKnown(Heddle):
    """A site that has two ResourceManagers' addresses, and a third replica for Heddle alone."""

    def settings(self) -> Settings:
        return {
            **super().settings(),
            f"{RM}ha.rm-ids": "rm1,rm2",
            "heddle.extra-replicas": "rm3",
            "yarn.node-labels.configuration-type": "centralized",
        }


class Stock(Manager):
    """Without ZooKeeper, a restart that recovers from files is its nearest thing to a failover."""

    IDS = ("rm",)

    def settings(self) -> Settings:
        return {
            **{f"{RM}{name}": self.address("rm", name) for name in self.ports["rm"]},
            f"{RM}recovery.enabled": True,
            f"{RM}fs.state-store.uri": (self.root / "rm/state").as_uri(),
            f"{RM}work-preserving-recovery.scheduling-wait-ms": 2000,
            f"{RM}connect.retry-interval.ms": 1000,
            f"{RM}decommissioning-nodes-watcher.poll-interval-secs": 1,
            "yarn.node-labels.fs-store.root-dir": (self.root / "rm/labels").as_uri(),
            "yarn.node-attribute.fs-store.root-dir": (self.root / "rm/attributes").as_uri(),
        }

    def leader(self) -> str:
        return "rm"

    def _launch(self, replica: str) -> Process:
        main = "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager"
        command = jvm.hadoop_command(self.conf, main)
        return Process(command, self.root / f"{replica}.log", jvm.environment(self.conf))


KINDS: dict[str, type[Manager]] = {"heddle": Heddle, "stock": Stock}
UNDER_TEST = KINDS[os.environ.get("HEDDLE_SUITE_RM", "heddle")]
