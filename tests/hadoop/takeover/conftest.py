"""The site that most of the long tests share."""

from collections.abc import Iterator

import pytest

from support import site
from support.takeover.move import LABEL, QUEUES, Move, moving_site


@pytest.fixture(scope="package")
def shared_move(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Move]:
    with moving_site(tmp_path_factory.mktemp("move")) as move:
        for name in ["plain", LABEL]:
            move.cluster.start_node(name, 8192)
        yield move


@pytest.fixture
def move(shared_move: Move) -> Iterator[Move]:
    """Two NodeManagers, and no ResourceManager. They drop old containers at the next one."""
    yield shared_move
    shared_move.heddle.stop()
    shared_move.stock.kill()
    site.write_queues(shared_move.cluster.conf, QUEUES)
