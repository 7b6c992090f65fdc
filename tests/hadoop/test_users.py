"""Groups, proxy users and the admin ACL, each changed in the files and refreshed."""

from contextlib import ExitStack

import pytest

from support import labelled, site
from support.cli import Yarn
from support.rest import Rest

OVERRIDES = "hadoop.user.group.static.mapping.overrides"
REFRESHES = {
    "groups": "-refreshUserToGroupsMappings",
    "proxies": "-refreshSuperUserGroupsConfiguration",
    "admins": "-refreshAdminAcls",
}


@pytest.fixture
def refresh(cluster):
    """Changes yarn-site.xml, and asks the first replica alone to refresh."""
    path = cluster.conf / "yarn-site.xml"
    original = path.read_text()

    def refresh(what, settings):
        site.extend(path, path, settings)
        cluster.yarn("rmadmin", REFRESHES[what], via=cluster.manager.IDS[0])

    yield refresh
    path.write_text(original)
    for flag in REFRESHES.values():
        cluster.yarn("rmadmin", flag)
    cluster.apply_queues(labelled.queues())


@pytest.fixture
def yarn_of(cluster):
    with ExitStack() as cleanup:

        def yarn_of(user, acting_as=None):
            env = {"HADOOP_PROXY_USER": acting_as} if acting_as else {}
            yarn = Yarn(cluster.root, cluster.conf, {"HADOOP_USER_NAME": user, **env})
            cleanup.callback(yarn.stop)
            return yarn

        yield yarn_of


@pytest.mark.fails_on_stock("this refresh does not bring it new static overrides")
def test_groups_come_from_overrides_and_the_system_and_choose_the_queue(cluster, refresh):
    refresh("groups", {OVERRIDES: "ann=etl,ops;"})
    told = cluster.yarn("rmadmin", "-getGroups", "ann", "root", via=cluster.manager.IDS[-1])
    assert (told.field("ann"), told.field("root").split()[0]) == ("etl ops", "root")

    cluster.apply_queues({**labelled.queues(), "queue-mappings": "g:ops:batch"})
    for user, queue in [("ann", "root.batch"), ("bob", "root.default")]:
        rest = Rest(cluster.rest().address, user)
        assert rest.get(f"apps/{rest.submit('true', {})}/queue") == {"queue": queue}


def test_a_proxy_user_needs_a_rule_for_the_user_and_for_its_host(cluster, refresh, yarn_of):
    hive = yarn_of("hive", acting_as="ann")

    def outcome():
        return hive.attempt("node", "-list", via=cluster.manager.IDS[-1])

    assert "User: hive is not allowed to impersonate ann" in outcome().output
    rule = "hadoop.proxyuser.hive."
    refresh("proxies", {f"{rule}users": "bob, ann", f"{rule}hosts": "192.0.2.0/24"})
    assert "Unauthorized connection for super-user: hive" in outcome().output
    refresh("proxies", {f"{rule}hosts": "192.0.2.1,127.0.0.0/8"})
    assert outcome().status == 0


def test_the_admin_acl_is_refreshed(cluster, refresh, yarn_of):
    ann = yarn_of("ann")
    for acl, is_admin in [("bob", False), ("bob,ann", True)]:
        refresh("admins", {"yarn.admin.acl": acl})
        outcome = ann.attempt("rmadmin", "-refreshNodes", via=cluster.manager.IDS[-1])
        assert (outcome.status == 0) == is_admin, outcome.output
