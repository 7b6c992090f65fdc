"""One directory, HDFS, KMS and timeline server for all the tests, and two shared sites."""

from collections.abc import Iterator

import pytest

from support.managers import UNDER_TEST, Stock
from support.secure import plans
from support.secure.client import Client
from support.secure.directory import Directory
from support.secure.hdfs import Hdfs
from support.secure.kms import Kms
from support.secure.realm import Realm
from support.secure.site import Site, secure_site
from support.secure.timeline import Timeline

Folders = pytest.TempPathFactory


@pytest.fixture(scope="package")
def directory(tmp_path_factory: Folders, realm: Realm) -> Iterator[Directory]:
    directory = Directory(tmp_path_factory.mktemp("directory"), realm.authority)
    yield directory
    directory.stop()


# These three do not wait for their servers, so that the JVMs start side by side.
@pytest.fixture(scope="package")
def hdfs(tmp_path_factory: Folders, realm: Realm) -> Iterator[Hdfs]:
    hdfs = Hdfs(tmp_path_factory.mktemp("hdfs"), realm, renewal_s=20, lifetime_s=3600)
    yield hdfs
    hdfs.process.kill()


@pytest.fixture(scope="package")
def kms(tmp_path_factory: Folders, realm: Realm) -> Iterator[Kms]:
    kms = Kms(tmp_path_factory.mktemp("kms"), realm)
    yield kms
    kms.process.kill()


@pytest.fixture(scope="package")
def timeline(tmp_path_factory: Folders, realm: Realm) -> Iterator[Timeline]:
    timeline = Timeline(tmp_path_factory.mktemp("secure-timeline"), realm)
    yield timeline
    timeline.process.kill()


@pytest.fixture(
    scope="package", params=list(dict.fromkeys([Stock, UNDER_TEST])), ids=lambda it: it.__name__
)
def compared(
    request: pytest.FixtureRequest,
    tmp_path_factory: Folders,
    realm: Realm,
    client: Client,
    directory: Directory,
) -> Iterator[Site]:
    """Stock's ResourceManager and then Heddle, with no nodes, held to the same expectations."""
    root = tmp_path_factory.mktemp(f"compared-{request.param.__name__}")
    plan = plans.compared(root, client, directory)
    with secure_site(root, request.param, realm, client, plan) as site:
        site.start()
        yield site


@pytest.fixture(scope="package")
def shared_site(
    tmp_path_factory: Folders,
    realm: Realm,
    client: Client,
    directory: Directory,
    hdfs: Hdfs,
    kms: Kms,
    timeline: Timeline,
) -> Iterator[Site]:
    root = tmp_path_factory.mktemp("working")
    plan = plans.working(root, client, directory, hdfs, timeline)
    with secure_site(root, UNDER_TEST, realm, client, plan) as site:
        site.start()
        kms.await_start()
        timeline.await_start()
        yield site


@pytest.fixture
def site(shared_site: Site) -> Iterator[Site]:
    """The site that runs jobs, which no test leaves with a job running or a replica down."""
    yield shared_site
    shared_site.manager.start()
    shared_site.kill_applications()
