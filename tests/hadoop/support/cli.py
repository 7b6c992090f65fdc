"""The stock `yarn` commands, all run in one JVM."""

import base64
import re
import select
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import jvm, site
from .site import RM
from .wait import PATIENCE_S


@dataclass(frozen=True)
class Result:
    status: int
    output: str

    def field(self, name: str) -> str:
        """From a report's line `name : value`."""
        found = re.search(rf"^\s*{re.escape(name)} ?: ?(.*)$", self.output, re.MULTILINE)
        assert found, f"no {name} in:\n{self.output}"
        return found[1].strip()

    def rows(self, pattern: str) -> dict[str, list[str]]:
        """From a table: the other cells of each row whose first cell matches."""
        rows = ([cell.strip() for cell in line.split("\t")] for line in self.output.splitlines())
        return {first: rest for first, *rest in rows if rest and re.fullmatch(pattern, first)}


class Yarn:
    def __init__(
        self,
        root: Path,
        conf: Path,
        env: Mapping[str, str] | None = None,
        release: jvm.Release = jvm.MODEL,
    ):
        self._release = release
        self._conf, self._log, self._env = conf, root / "cli.log", env or {}
        self._runner = self._start()

    def __call__(self, *args: object, via: str | None = None) -> Result:
        """Runs a command that must succeed."""
        result = self.attempt(*args, via=via)
        assert result.status == 0, f"yarn {args} exited with {result.status}:\n{result.output}"
        return result

    def attempt(self, command: object, *args: object, via: str | None = None) -> Result:
        """With `via`, the client knows of that replica alone."""
        only = {f"{RM}ha.rm-ids": via, "yarn.client.failover-max-attempts": 1} if via else {}
        line = "\t".join(map(str, [command, *site.options(only), *args]))
        answers = self._runner.stdout
        assert answers
        print(line, file=self._runner.stdin, flush=True)
        if not select.select([answers], [], [], PATIENCE_S)[0]:
            self.stop()
            self._runner = self._start()
            raise TimeoutError(f"yarn {line} did not end; see {self._log}")
        status, _, output = answers.readline().partition(" ")
        assert status, f"the command runner has exited; see {self._log}"
        return Result(int(status), base64.b64decode(output).decode())

    def stop(self) -> None:
        with self._runner:
            self._runner.kill()

    def _start(self) -> "subprocess.Popen[str]":
        with self._log.open("a") as log:
            return subprocess.Popen(
                jvm.hadoop_command(self._conf, "CliRunner", release=self._release),
                env={**jvm.environment(self._conf, self._release), **self._env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
