"""Three replicas on separate addresses, with agents for workers. It needs no Java."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from .managers import HEDDLE
from .ports import free_port
from .process import Process
from .wait import PATIENCE_S, wait_until

INITIAL = """
[initial]
labels = ["CORE", "GPU"]
rule = [{ name = "on-demand", attributes = { market = "on-demand" }, label = "CORE" }]

[initial.settings]
"heddle.labels.default-expression" = "CORE"
"yarn.scheduler.capacity.maximum-am-resource-percent" = 1
"""
HOSTS = {"rm1": "127.0.0.1", "rm2": "127.0.0.2", "rm3": "127.0.0.3"}


class Native:
    def __init__(self, root: Path, tls: bool, cleanup: ExitStack):
        self.root, self._cleanup = root, cleanup
        self.http = {replica: f"{host}:{free_port()}" for replica, host in HOSTS.items()}
        self.replicas: dict[str, Process] = {}
        self._env = {"HEDDLE_CLUSTER": str(root / "cluster.toml"), "HEDDLE_USER": "root"}
        tables = [
            f'[[replica]]\nid = "{replica}"\ndata_dir = "{replica}"\n'
            f'http = "{self.http[replica]}"\n'
            f'grpc = "{host}:{free_port()}"\npeer = "{host}:{free_port()}"\n'
            for replica, host in HOSTS.items()
        ]
        head = 'name = "suite"\n' + ('tls = "tls"\n' if tls else "")
        (root / "cluster.toml").write_text(head + "".join(tables) + INITIAL)
        if tls:
            self.command("certs", "init")

    def _spawn(self, name: str, *args: object) -> Process:
        process = Process([HEDDLE, *args], self.root / f"{name}.log", self._env)
        self._cleanup.callback(process.kill)
        return process

    def start(self) -> None:
        """Starts each replica that is not running, and waits until all of them have a quorum."""
        for replica in HOSTS:
            if replica not in self.replicas or self.replicas[replica].has_exited:
                flags = ["--id", replica, "--log-format", "json"]
                self.replicas[replica] = self._spawn(replica, "server", *flags)
        for replica, process in self.replicas.items():
            process.wait_for("a quorum", partial(self._serves, replica))

    def kill(self, replica: str) -> None:
        self.replicas[replica].kill()

    def add_agent(self, host: str, *more: str) -> Process:
        flags = ["--host", host, "--listen", f"127.0.0.1:{free_port()}", "--dir", host]
        agent = self._spawn(host, "agent", *flags, "--attribute", "market=on-demand", *more)
        agent.wait_for("registration", lambda: "registered as" in agent.output)
        return agent

    def leader(self) -> str:
        return str(wait_until("a leader", lambda: self.command("status")["leader"]))

    def follower(self) -> str:
        leader = self.leader()
        return next(replica for replica in HOSTS if replica != leader)

    def command(self, *args: str) -> Any:
        """Runs a `heddle` command, which must succeed, and returns its JSON."""
        result = self._run(*args)
        assert result.returncode == 0, f"heddle {' '.join(args)}: {result.stderr}"
        return json.loads(result.stdout)

    def _serves(self, replica: str) -> bool:
        return self._run("--replica", replica, "label", "list").returncode == 0

    def _run(self, *args: str) -> subprocess.CompletedProcess[str]:
        argv, env = [HEDDLE, "--json", *args], {**os.environ, **self._env}
        return subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE_S, env=env)


@contextmanager
def native_cluster(root: Path, tls: bool = False) -> Iterator[Native]:
    """With the agents core-1 and core-2 on CORE, where work goes, and no node on GPU."""
    with ExitStack() as cleanup:
        cluster = Native(root, tls, cleanup)
        cluster.start()
        for host in ["core-1", "core-2"]:
            cluster.add_agent(host)
        yield cluster
