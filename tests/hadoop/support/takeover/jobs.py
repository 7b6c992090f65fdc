"""Jobs that run until they are released, and that ask for one more container when told to."""

import itertools
import os
import shlex
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from .. import jvm
from ..cluster import Cluster
from ..frameworks import Flink
from ..jobs import SPARK_ENV, Job, WordCount, spark_submit
from ..process import is_running
from ..site import Settings
from ..wait import wait_until
from .move import LABEL, Move


class GrowingSpark(Job):
    """Runs SparkRounds.java in cluster mode, with dynamic allocation."""

    def __init__(
        self, cluster: Cluster, settings: Settings | None = None, env: Mapping[str, str] = SPARK_ENV
    ):
        directory = cluster.scratch("spark")
        own = {
            "spark.dynamicAllocation.enabled": True,
            "spark.dynamicAllocation.shuffleTracking.enabled": True,
            "spark.dynamicAllocation.maxExecutors": 2,
            "spark.ui.enabled": False,
            **(settings or {"spark.yarn.stagingDir": directory.as_uri()}),
        }
        argv = spark_submit(directory, "cluster", own, "SparkRounds", directory)
        super().__init__(cluster, directory, argv, env)

    def await_start(self) -> None:
        self.await_file("started.1")

    def grow(self) -> None:
        (self.directory / "grow").touch()

    def await_growth(self) -> None:
        self.await_file("started.2")

    def release(self) -> None:
        (self.directory / "released").touch()

    def check_result(self) -> None:
        assert (self.directory / "result").read_text() == "9 16"


class GrowingFlink(Flink):
    """Runs FlinkStreams.java on the labelled node. Its client leaves once the AM runs."""

    def __init__(self, cluster: Cluster):
        super().__init__(cluster, "FlinkStreams", LABEL)

    def await_start(self) -> None:
        self.client.succeed()
        wait_until("Flink's first job", (self.directory / "started.1").exists)

    def grow(self) -> None:
        (self.directory / "grow").touch()

    def await_growth(self) -> None:
        wait_until("Flink's second job", (self.directory / "started.2").exists)

    def release(self) -> None:
        (self.directory / "released").touch()

    def check_result(self) -> None:
        assert [(self.directory / f"sum.{job}").read_text() for job in [1, 2]] == ["500500"] * 2


class GrowingMapReduce(WordCount):
    """Two maps. It grows by ending the first, upon which it asks for its reducer."""

    def __init__(self, cluster: Cluster):
        self._gates = cluster.scratch("gates")
        # With these options a JVM creates the file as it starts, and waits until that is removed.
        pause = f"-Xmx400m -XX:+PauseAtStartup -XX:PauseAtStartupFile={self._gates}/@taskid@"
        settings = {
            **{f"mapreduce.{phase}.java.opts": pause for phase in ["map", "reduce"]},
            **{f"mapreduce.{phase}.maxattempts": 1 for phase in ["map", "reduce"]},
            "mapreduce.job.reduce.slowstart.completedmaps": 0.5,
        }
        super().__init__(cluster, 2, settings)

    def await_start(self) -> None:
        self.client.wait_for("both maps", lambda: len(list(self._gates.iterdir())) == 2)

    def grow(self) -> None:
        min(self._gates.iterdir()).unlink()

    def await_growth(self) -> None:
        self.client.wait_for("the reducer", lambda: any(self._gates.glob("*_r_*")))
        # The first map's container lasts a little longer than its work.
        pids = f"*/local/nmPrivate/{self.app}/*/*.pid"
        self.client.wait_for("its end", lambda: len(list(self.cluster.root.glob(pids))) == 3)

    def release(self) -> None:
        for gate in list(self._gates.iterdir()):
            gate.unlink()

    def check_result(self) -> None:
        assert self.counts() == self.expected


@dataclass(frozen=True)
class Task:
    name: str
    container: str
    host: str
    pid: int

    def await_death(self) -> None:
        wait_until(f"{self.container} to be killed", lambda: not is_running(self.pid))


class Puppet:
    """Runs Puppet.java, the cheapest AM with Hadoop's own clients. `fields` are the REST API's."""

    def __init__(self, move: Move, fields: Mapping[str, object] | None = None):
        self._move, cluster = move, move.cluster
        self._directory = cluster.scratch("puppet")
        self._orders, self._names = itertools.count(1), itertools.count(1)
        self.attempt = 1
        (self._directory / "task.sh").write_text(
            f"cd {self._directory}\n"
            'echo "$CONTAINER_ID $NM_HOST $$" > "draft.$1" && mv "draft.$1" "started.$1"\n'
            'until [ -s "exit.$1" ]; do sleep 0.2; done\n'
            'exit "$(cat "exit.$1")"\n'
        )
        argv = jvm.hadoop_command(cluster.conf, "Puppet", self._directory, release=cluster.release)
        command = f"exec {shlex.join(argv)} 2><LOG_DIR>/stderr"
        self.app = move.rest.submit(command, {"max-app-attempts": 2, **(fields or {})})

    def await_attempt(self, number: int) -> None:
        """Later orders are for that attempt."""
        self.attempt = number
        wait_until(f"attempt {number} of {self.app}", self._events)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Stops the AM alone, whose container has the first id."""
        _, group = min(self._move.running(self.app)[self.app].items())
        os.killpg(group, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(group, signal.SIGCONT)

    def ask(self, label: str = "") -> str:
        name = f"task-{next(self._names)}"
        self._order("start", name, label)
        return name

    def has_started(self, name: str) -> bool:
        return (self._directory / f"started.{name}").exists()

    def await_task(self, name: str) -> Task:
        wait_until(f"{name} of {self.app} to start", lambda: self.has_started(name))
        container, host, pid = (self._directory / f"started.{name}").read_text().split()
        return Task(name, container, host, int(pid))

    def start_task(self, label: str = "") -> Task:
        return self.await_task(self.ask(label))

    def end_task(self, task: Task, status: int) -> None:
        """Needs no ResourceManager. Waits until the NodeManager knows."""
        (self._directory / f"exit.{task.name}").write_text(str(status))
        self._await_done(task.container)

    def give_back(self, task: Task) -> None:
        self._order("release", task.container)

    def await_heartbeat(self) -> None:
        """By then a ResourceManager has heard of every earlier order."""
        word = str(next(self._names))
        self._order("echo", word)
        wait_until(f"a heartbeat of {self.app}", lambda: ["echo", word] in self._events())

    def await_exit(self, task: Task) -> int:
        """The status that the AM is told."""

        def told() -> list[str]:
            return [it[2] for it in self._events() if it[:2] == ["ended", task.container]]

        return int(wait_until(f"the AM to hear of {task.container}", told)[0])

    def finish(self) -> None:
        """Waits for success, with no attempt after the present one."""
        self._order("finish")
        self._move.rest.await_state(self.app, "FINISHED")
        assert self._move.rest.get(f"apps/{self.app}")["app"]["finalStatus"] == "SUCCEEDED"
        attempts = self._move.cluster.yarn("applicationattempt", "-list", self.app)
        assert len(attempts.rows(r"appattempt_\w+")) == self.attempt, attempts.output

    def _await_done(self, container: str) -> None:
        def done() -> bool:
            logs = [node.process.output for node in self._move.cluster.nodes.values()]
            lines = [line for log in logs for line in log.splitlines() if container in line]
            return any(line.endswith(" to DONE") for line in lines)

        wait_until(f"the NodeManager to see {container} end", done)

    def _order(self, verb: str, *words: str) -> None:
        draft = self._directory / "draft"
        draft.write_text(" ".join([verb, str(self.attempt), *words]))
        draft.rename(self._directory / f"order.{next(self._orders)}")

    def _events(self) -> list[list[str]]:
        path = self._directory / f"events.{self.attempt}"
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []
