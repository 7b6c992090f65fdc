"""A site that outlives its tickets, keys, certificates and the HDFS tokens that it has fetched."""

import re
import time

import pytest

from support.managers import UNDER_TEST, Heddle
from support.secure import plans
from support.secure.hdfs import Hdfs
from support.secure.kdc import BRIEF
from support.secure.site import secure_site
from support.wait import wait_until

SECRET_FILE = "/user/ann/private"


@pytest.fixture(scope="module")
def hdfs(tmp_path_factory, realm):
    """Its tokens end too soon for a job of the other modules."""
    hdfs = Hdfs(tmp_path_factory.mktemp("brief-hdfs"), realm, renewal_s=12, lifetime_s=24)
    yield hdfs
    hdfs.process.kill()


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory, realm, client, directory, hdfs):
    root = tmp_path_factory.mktemp("privileged")
    plan = plans.privileged(root, client, directory, hdfs)
    with secure_site(root, UNDER_TEST, realm, client, plan) as site:
        site.start()
        site.call("ann", "write", SECRET_FILE, "for ann alone")
        yield site


@pytest.fixture(scope="module", autouse=True)
def last_ticket(shared_site, realm):
    """Rotates the running site's keys. This ticket outlasts all that were got with the old ones."""
    for name in [BRIEF, "HTTP/localhost"]:
        realm.kdc.rotate(name)
    return realm.kdc.login(BRIEF)


def localises_without_a_token(site):
    shell = site.start_shell(file=SECRET_FILE)
    shell.await_start()
    assert (shell.directory / "file").read_text() == "for ann alone"
    return shell


def test_fetched_tokens_reach_the_node_and_are_replaced_before_they_expire(site):
    node = site.cluster.nodes["node"]
    logger = "org.apache.hadoop.yarn.server.nodemanager.NodeStatusUpdaterImpl"
    page = site.node_web.send(
        "GET", f"/logLevel?log={logger}&level=DEBUG", None, site.negotiate("admin")
    )
    assert page.status == 200

    def received(shell):
        pattern = rf"from RM for {shell.app}.*owner=ann.*realUser=brief.*sequenceNumber=(\d+)"
        return set(re.findall(pattern, node.process.output))

    with_its_own = site.start_shell(tokens=[site.hdfs_token()])
    without = localises_without_a_token(site)
    assert b"HDFS_DELEGATION_TOKEN" not in (without.directory / "tokens").read_bytes()
    wait_until("a second fetched token", lambda: len(received(without)) > 1)
    wait_until("a token in place of the application's own", lambda: received(with_its_own))


def test_a_token_outlasts_its_application_while_a_node_may_be_aggregating_logs(site):
    """The wait lasts for one expiry of a node, even if none has reported a container yet."""
    reported, unreported = site.token(), site.token()
    shell = site.start_shell(tokens=[reported])
    shell.await_start()
    unmanaged = site.submit("ann", tokens=[unreported])
    site.await_state(unmanaged, "ACCEPTED")
    before = time.monotonic()
    for app in [shell.app, unmanaged]:
        site.call("ann", "kill", app)

    def cancelled():
        return ["can't be found" in site.verdict(it, "nodes") for it in [reported, unreported]]

    wait_until("a cancellation", lambda: any(cancelled()))
    assert time.monotonic() - before >= plans.NODE_EXPIRY_S
    wait_until("both cancellations", lambda: all(cancelled()))


def test_a_rotated_keystore_is_served_without_a_restart(site):
    replicas = site.manager.IDS
    assert {site.served_certificate(it) for it in replicas} == {site.certificate.der}
    site.write_keystore()
    wait_until(
        "the new certificate",
        lambda: {site.served_certificate(it) for it in replicas} == {site.certificate.der},
    )


def test_rotated_keytabs_are_used_without_a_restart(site):
    # Ann's next tickets are sealed with the new keys.
    site.call("ann", "logOut")
    for replica in site.manager.IDS:
        assert site.verdict("ann", "nodes", via=replica) == "ok"
        assert site.visit("ann", "info", via=replica).status == 200


def test_the_resourcemanager_logs_in_again_with_its_new_key(site, last_ticket):
    wait_until("the last ticket to expire", lambda: not site.realm.kdc.is_current(last_ticket))
    localises_without_a_token(site)
    assert site.cluster.nodes["node"].registrations == 1
    if isinstance(site.manager, Heddle):
        site.manager.kill_leader()
        localises_without_a_token(site)


@pytest.mark.heddle_only
def test_the_whitelist_opens_the_metrics_alone(site):
    assert [site.visit({}, path).status for path in ["/metrics", "/jmx"]] == [200, 401]


def test_providers_that_are_not_combined_stop_at_the_first_that_knows_the_user(site):
    groups = {user: site.call("admin", "groups", user) for user in ["ann", "nia"]}
    assert groups == {"ann": ["analysts"], "nia": ["team"]}


@pytest.mark.fails_on_stock("it checks a node's principal only under a service-level policy")
def test_a_user_cannot_pose_as_a_node_even_without_a_policy(site):
    assert site.verdict("nm/localhost", "registerNode") == "ok"
    assert site.verdict("ann", "registerNode").startswith("AuthorizationException")
