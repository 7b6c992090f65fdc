"""The cluster that most tests share: AMs run on CORE, and tasks on TASK or on SMALL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .cluster import Cluster, running_cluster
from .managers import UNDER_TEST, Manager
from .site import Settings

# SMALL holds two MapReduce tasks.
MEMORY_MB = {"CORE": 8192, "TASK": 4096, "SMALL": 1024}


def queues(batch: int = 40, batch_on_small: int = 0) -> Settings:
    """Two queues, with `batch` percent of each partition but SMALL for the second."""
    settings: dict[str, object] = {
        "maximum-am-resource-percent": 1,
        "root.queues": "default,batch",
        "root.default.capacity": 100 - batch,
        "root.batch.capacity": batch,
    }
    for label, share in {"CORE": batch, "TASK": batch, "SMALL": batch_on_small}.items():
        shares = {"root": 100, "root.default": 100 - share, "root.batch": share}
        # A queue with no key at all for a label cannot even borrow from it.
        for queue in filter(shares.get, shares):
            settings[f"{queue}.accessible-node-labels.{label}.capacity"] = shares[queue]
    return settings


@contextmanager
def labelled_cluster(
    root: Path,
    labels: tuple[str, ...] = tuple(MEMORY_MB),
    kind: type[Manager] = UNDER_TEST,
    settings: Settings | None = None,
) -> Iterator[Cluster]:
    settings = {"yarn.cluster.max-application-priority": 10, **(settings or {})}
    with running_cluster(root, queues(), settings, kind) as cluster:
        cluster.add_labelled_nodes({label: MEMORY_MB[label] for label in labels})
        yield cluster
