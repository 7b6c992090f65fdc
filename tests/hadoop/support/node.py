"""A stock NodeManager."""

from pathlib import Path

from . import jvm, site
from .ports import free_port
from .process import Process
from .site import NM, Settings

REGISTERED = "Registered with ResourceManager as"


class Node:
    """`host` is a loopback address of its own, so that it can be labelled or excluded by host."""

    def __init__(
        self,
        root: Path,
        conf: Path,
        host: str,
        memory_mb: int,
        settings: Settings,
        release: jvm.Release = jvm.MODEL,
    ):
        port = free_port()
        self.host, self.id = host, f"{host}:{port}"
        self._container_logs = root / "containers"
        environment = jvm.environment(conf, release)
        own = {
            f"{NM}hostname": host,
            f"{NM}address": self.id,
            f"{NM}localizer.address": f"{host}:{free_port()}",
            f"{NM}webapp.address": f"{host}:{free_port()}",
            f"{NM}local-dirs": root / "local",
            f"{NM}log-dirs": self._container_logs,
            f"{NM}resource.memory-mb": memory_mb,
            f"{NM}resource.cpu-vcores": 8,
            f"{NM}env-whitelist": ",".join([*environment, "PATH", "LANG"]),
            f"{NM}container-monitor.enabled": False,
            f"{NM}disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
            f"{NM}aux-services": "mapreduce_shuffle",
            "mapreduce.shuffle.port": free_port(),
            "hadoop.tmp.dir": root / "tmp",
        }
        root.mkdir()
        main = "org.apache.hadoop.yarn.server.nodemanager.NodeManager"
        # Its providers of labels and attributes read the file again, and never see its options.
        site.extend(conf / "yarn-site.xml", root / "yarn-site.xml", settings)
        options = site.options({**own, **settings})
        command = jvm.hadoop_command(f"{root}:{conf}", main, *options, release=release)
        self.process = Process(command, root / "nodemanager.log", environment)

    def await_registration(self) -> None:
        self.process.wait_for("registration", lambda: self.registrations)

    @property
    def registrations(self) -> int:
        return self.process.output.count(REGISTERED)

    def containers(self, app: str) -> list[Path]:
        """The log directory of each container of `app` that has started here."""
        return sorted(self._container_logs.glob(f"{app}/container_*"))
