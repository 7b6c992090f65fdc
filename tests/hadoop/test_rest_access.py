"""Who may use the REST API of a cluster of agents, and what it makes of their input."""

import json
import ssl

import pytest

from support.native import native_cluster
from support.rest import Rest
from support.wait import wait_until

pytestmark = pytest.mark.heddle_only
KILL = {"state": "KILLED"}


def label(name):
    return {"nodeLabelInfo": {"name": name}}


def test_with_tls_a_certificate_has_the_authority_that_it_has_on_grpc(tmp_path):
    with native_cluster(tmp_path, tls=True) as cluster:
        address = cluster.http[cluster.follower()]

        def holder(name, claimed=""):
            context = ssl.create_default_context(cafile=tmp_path / "tls/ca.pem")
            if name:
                context.load_cert_chain(tmp_path / f"tls/{name}.pem")
            return Rest(address, claimed, context)

        for user in ["ann", "bob"]:
            cluster.command("certs", "issue", "user", user)
        admin, ann, bob = holder("admin-root"), holder("user-ann", "bob"), holder("user-bob", "ann")
        app = ann.submit("sleep 600", {})
        assert bob.get(f"apps/{app}")["app"]["user"] == "ann"

        strangers = [(Rest(address, "root"), 401), (holder(None, "root"), 401)]
        for stranger, status in [*strangers, (holder("agent-any"), 403)]:
            assert stranger.call("GET", "nodes").status == status
            assert stranger.call("PUT", f"apps/{app}/state", KILL).status == status
        assert bob.call("PUT", f"apps/{app}/state", KILL).status == 403
        assert ann.call("POST", "add-node-labels", label("A")).status == 403
        assert admin.get(f"apps/{app}/state") == {"state": "ACCEPTED"}

        assert ann.call("PUT", f"apps/{app}/state", KILL) == (200, KILL)
        assert admin.call("POST", "add-node-labels", label("A")).status == 200
        assert cluster.command("audit")["records"][-1]["by"] == "admin root"


def test_acls_hold_for_a_claimed_name(native):
    address = native.http[native.follower()]
    ann, bob = Rest(address, "ann"), Rest(address, "bob")
    app = ann.submit("true", {"am-container-node-label-expression": "GPU"})
    acls = {
        "yarn.acl.enable": "true",
        "yarn.admin.acl": "carol",
        "yarn.scheduler.capacity.root.acl_administer_queue": "carol",
    }
    native.command("config", "set", *(f"{key}={value}" for key, value in acls.items()))
    try:
        assert "GPU" in ann.get(f"apps/{app}")["app"]["diagnostics"]
        assert bob.get(f"apps/{app}")["app"]["diagnostics"] == ""
        assert bob.call("GET", f"apps/{app}/appattempts").status == 403
        assert bob.call("PUT", f"apps/{app}/state", KILL).status == 403
        assert bob.call("POST", "add-node-labels", label("B")).status == 403
        assert Rest(address, "carol").call("POST", "add-node-labels", label("B")).status == 200
    finally:
        native.command("config", "unset", *acls)


def test_an_agent_runs_a_submitted_command(native, tmp_path):
    environment = {"entry": {"key": "WHERE", "value": str(tmp_path / "ran")}}
    launch = {"commands": {"command": ["touch", '"$WHERE"']}, "environment": environment}
    Rest(native.http[native.follower()]).submit("", {"am-container-spec": launch})
    wait_until("the command to run", (tmp_path / "ran").exists)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_may_be_a_file_as_editors_save_it(native, encoding):
    rest = Rest(native.http["rm1"])
    body = json.dumps(label(encoding), indent=2).replace("\n", "\r\n").encode(encoding)
    assert rest.call("POST", "add-node-labels", body).status == 200
    assert encoding in [it["name"] for it in rest.get("get-node-labels")["nodeLabelInfo"]]


def test_bad_requests_name_their_fault_and_change_nothing(native):
    rest = Rest(native.http["rm1"])
    node = rest.get("nodes")["nodes"]["node"][0]["id"]
    before = rest.get("get-node-to-labels")
    xml = {"Content-Type": "application/xml"}
    for call, status, words in [
        (("POST", "add-node-labels", b'{"nodeLabelInfo": '), 400, "line 1"),
        (("POST", "add-node-labels", b'{"nodeLabelInfo": "caf\xe9"}'), 400, "not UTF-8"),
        (("POST", "add-node-labels", label("no good")), 400, "not a label name"),
        (("POST", "add-node-labels", b"<a><b></a>", xml), 400, "at byte"),
        (("POST", "add-node-labels", b"<a>" * 10**6, xml), 400, "32 deep"),
        (("PUT", "scheduler-conf", {"add-queues": []}), 400, "unknown field"),
        (("PUT", "scheduler-conf", {"remove-queue": "root"}), 400, "below root"),
        (("GET", "scheduler-conf/format"), 400, "no Hadoop folder"),
        (("POST", "add-node-labels", b" " * (4 * 2**20 + 1)), 413, "at most"),
        (("POST", f"nodes/{node}/replace-labels", {"labels": ["GPU"]}), 400, "in the query"),
        (("POST", f"nodes/{node}/replace-labels?labels=CORE,GPU"), 400, "only one label"),
        (("GET", "add-node-labels"), 405, "does not take GET"),
        (("GET", "apps?startedTimeBegin=yesterday"), 400, "'yesterday'"),
        (("GET", "reservation/list"), 404, "no route"),
    ]:
        answer = rest.call(*call).complaint
        assert (answer[0], words in answer[1]) == (status, True), answer
    assert rest.get("get-node-to-labels") == before
