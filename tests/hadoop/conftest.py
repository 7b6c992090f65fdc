"""What all tests share, which of them run, and what a failure shows."""

import time
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import logs  # noqa: E402
from support.cluster import Cluster  # noqa: E402
from support.labelled import labelled_cluster  # noqa: E402
from support.managers import UNDER_TEST, Stock  # noqa: E402
from support.native import Native, native_cluster  # noqa: E402
from support.secure.client import Client  # noqa: E402
from support.secure.kdc import Kdc  # noqa: E402
from support.secure.keystores import Authority  # noqa: E402
from support.secure.realm import Realm  # noqa: E402

BASE = pytest.StashKey[Path]()
STARTED = pytest.StashKey[float]()


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with labelled_cluster(tmp_path_factory.mktemp("labelled")) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster: Cluster) -> Iterator[Cluster]:
    """The shared cluster, which no test leaves with a job running or a replica down."""
    yield shared_cluster
    shared_cluster.manager.start()
    shared_cluster.kill_applications()


@pytest.fixture(scope="module")
def shared_native(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Native]:
    with native_cluster(tmp_path_factory.mktemp("native")) as cluster:
        yield cluster


@pytest.fixture
def native(shared_native: Native) -> Iterator[Native]:
    """A cluster of agents, which no test leaves with a replica down."""
    yield shared_native
    shared_native.start()


@pytest.fixture(scope="session")
def realm(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Realm]:
    root = tmp_path_factory.mktemp("realm")
    authority = Authority(root)
    authority.write_keystore(root / "services.jks", "jks")
    kdc = Kdc(root)
    yield Realm(kdc, authority, root / "services.jks")
    kdc.stop()


@pytest.fixture(scope="session")
def client(tmp_path_factory: pytest.TempPathFactory, realm: Realm) -> Iterator[Client]:
    client = Client(tmp_path_factory.mktemp("secure-client"), realm)
    yield client
    client.stop()


@pytest.fixture(params=UNDER_TEST.IDS)
def replica(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="session", autouse=True)
def _note_the_log_directory(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> None:
    pytestconfig.stash[BASE] = tmp_path_factory.getbasetemp()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--long", action="store_true", help="also run the tests that CI leaves out")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if item.get_closest_marker("long") and not config.getoption("long"):
            item.add_marker(pytest.mark.skip(reason="needs `--long`"))
        if UNDER_TEST is not Stock:
            continue
        if item.get_closest_marker("heddle_only"):
            item.add_marker(pytest.mark.skip(reason="needs Heddle"))
        if marker := item.get_closest_marker("fails_on_stock"):
            item.add_marker(pytest.mark.xfail(reason=marker.args[0], strict=True))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    item.stash[STARTED] = time.time()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and BASE in item.config.stash:
        digest = logs.digest(item.config.stash[BASE], item.stash.get(STARTED, 0.0))
        report.sections.append(("logs written during this test", digest))
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Prints what tests recorded with `record_property`."""
    for report in terminalreporter.getreports("passed"):
        for name, value in report.user_properties:
            terminalreporter.write_line(f"{name}: {value}")
