"""Principals, the maximum priority and the host files, through the stock `yarn` command."""

import getpass

import pytest

from support import site
from support.cli import Yarn
from support.cluster import running_cluster
from support.rest import Rest


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A cluster without nodes, whose administrators are ann and the user who runs it."""
    settings = {"yarn.admin.acl": "ann"}
    with running_cluster(tmp_path_factory.mktemp("bare"), settings=settings) as cluster:
        yield cluster


@pytest.mark.parametrize(("name", "is_admin"), [("ann@EXAMPLE.COM", True), ("bob/ann", False)])
def test_an_acl_knows_a_principal_by_its_short_name(bare, name, is_admin):
    yarn = Yarn(bare.root, bare.conf, {"HADOOP_USER_NAME": name})
    try:
        outcome = yarn.attempt("rmadmin", "-refreshQueues", via=bare.manager.IDS[0])
    finally:
        yarn.stop()
    assert (outcome.status == 0) == is_admin, outcome.output


def test_the_maximum_priority_is_refreshed(bare):
    path = bare.conf / "yarn-site.xml"
    site.extend(path, path, {"yarn.cluster.max-application-priority": 4})
    bare.yarn("rmadmin", "-refreshClusterMaxPriority")
    rest = Rest(bare.rest().address, getpass.getuser())
    assert rest.get(f"apps/{rest.submit('true', {'priority': 9})}/priority") == {"priority": 4}


def test_a_missing_exclude_file_stops_no_restart(bare):
    (bare.conf / "excluded").unlink()
    bare.manager.stop()
    bare.manager.start()
    assert "Total Nodes:0" in bare.yarn("node", "-list").output
