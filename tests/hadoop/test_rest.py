"""The REST API of a cluster of NodeManagers: beside stock's, and under `yarn-api-client`."""

import base64
import math
import re
from pathlib import Path

import pytest
from yarn_api_client import ResourceManager

from support.managers import Heddle, Stock
from support.rest import Rest
from support.survey import survey
from support.wait import wait_until

KNOWN = Path(__file__).with_name("known-rest-differences.txt")
# What names an item of a list whose order means nothing.
NAMES = ["queuePath", "partitionName", "name", "accessType", "state"]


def flatten(value, path):
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from flatten(inner, f"{path}.{key}")
    elif isinstance(value, list) and value:
        for position, item in enumerate(value):
            names = [item[key] for key in NAMES if isinstance(item, dict) and key in item]
            yield from flatten(item, f"{path}[{[*names, position][0]}]")
    else:
        yield path, value


def fields(answers):
    named = {name: answer._asdict() for name, answer in answers.items()}
    return dict(field for name, answer in named.items() for field in flatten(answer, f"{name}:"))


def compare(stock, heddle):
    """Each field that is not the same, and how."""
    for path in sorted(stock.keys() | heddle.keys()):
        if path not in heddle:
            yield "missing", path
        elif path not in stock:
            yield "added", path
        elif type(stock[path]) is not type(heddle[path]):
            yield "type", path
        elif isinstance(stock[path], float):
            if not math.isclose(stock[path], heddle[path], rel_tol=1e-5):
                yield "value", path
        elif stock[path] != heddle[path]:
            yield "value", path


@pytest.mark.heddle_only
def test_a_followers_answers_are_stocks_field_by_field(tmp_path_factory, record_property):
    stock, heddle = (fields(survey(tmp_path_factory.mktemp("rest"), it)) for it in [Stock, Heddle])
    lines = [line for line in KNOWN.read_text().splitlines() if line and not line.startswith("#")]
    known = [line.split(maxsplit=1) for line in lines]
    used, unexplained = set(), []
    differences = list(compare(stock, heddle))
    for kind, path in differences:
        kinds = {kind, "varies"} if kind == "value" else {kind}
        reasons = {pattern for how, pattern in known if how in kinds and re.search(pattern, path)}
        used |= reasons
        if not reasons:
            unexplained.append(f"{kind} {path}: {stock.get(path)!r}, {heddle.get(path)!r}"[:240])
    assert not unexplained, "\n".join(["stock, then Heddle", *unexplained])
    assert not [pattern for how, pattern in known if how != "varies" and pattern not in used]
    same = len(stock.keys() - {path for _, path in differences})
    record_property("REST fields equal to stock's", f"{same} of {len(stock)}")


def not_the_leader(cluster):
    manager = cluster.manager
    asked = next((it for it in manager.IDS if it != manager.leader()), manager.IDS[0])
    return manager.address(asked, "webapp.address")


@pytest.mark.heddle_only
def test_yarn_api_client_works_through_a_follower(cluster):
    client = ResourceManager([f"http://{not_the_leader(cluster)}"])
    client.session.trust_env = False
    assert client.cluster_information().data["clusterInfo"]["haState"] == "STANDBY"

    nodes = client.cluster_nodes(states=["RUNNING"]).data["nodes"]["node"]
    labels = {node["id"]: node["nodeLabels"] for node in nodes if "nodeLabels" in node}
    assert labels == {cluster.nodes[label].id: [label] for label in ["CORE", "TASK", "SMALL"]}
    queues = client.cluster_scheduler().data["scheduler"]["schedulerInfo"]["queues"]["queue"]
    assert {it["queueName"]: it["capacity"] for it in queues} == {"default": 60, "batch": 40}

    # The AM is a shipped script, which shows what it was given.
    directory = cluster.scratch("rest")
    script, seen = directory / "am script.sh", directory / "seen"
    script.write_text(
        f'{{ echo "$GREETING"; cat "$HADOOP_TOKEN_FILE_LOCATION"; }} > part && mv part {seen}\n'
        "exec sleep 600\n"
    )
    shipped = {
        "resource": script.as_uri(),
        "type": "FILE",
        "visibility": "APPLICATION",
        "size": script.stat().st_size,
        "timestamp": script.stat().st_mtime_ns // 1_000_000,
    }
    token = base64.urlsafe_b64encode(b"\x02id\x08password\x04KIND\x07service").decode().rstrip("=")
    secret = base64.b64encode(b"sesame").decode()
    app = client.cluster_new_application().data["application-id"]
    client.cluster_submit_application({
        "application-id": app,
        "queue": "batch",
        "am-container-node-label-expression": "CORE",
        "resource": {"memory": "512", "vCores": "1"},
        "am-container-spec": {
            "commands": {"command": "sh am.sh"},
            "local-resources": {"entry": {"key": "am.sh", "value": shipped}},
            "environment": {"entry": [{"key": "GREETING", "value": "hello"}]},
            "credentials": {
                "tokens": {"entry": {"key": "mine", "value": token}},
                "secrets": {"entry": {"key": "word", "value": secret}},
            },
        },
    })  # fmt: skip
    wait_until("the AM to run", seen.exists)
    assert seen.read_bytes().startswith(b"hello\n")
    assert b"\x08password\x04KIND" in seen.read_bytes()
    assert b"sesame" in seen.read_bytes()

    listed = client.cluster_applications(states=["ACCEPTED"], queue="batch").data["apps"]["app"]
    assert [it["id"] for it in listed] == [app]
    metrics = client.cluster_metrics().data["clusterMetrics"]
    by_label = {it["partitionName"]: it for it in metrics["partitions"]}
    assert metrics["totalMB"] == sum(it["totalMB"] for it in by_label.values())
    assert (by_label["CORE"]["totalMB"], by_label["TASK"]["totalMB"]) == (8192, 4096)
    assert metrics["allocatedMB"] == by_label["CORE"]["allocatedMB"] == 512

    assert client.cluster_application_kill(app).data == {"state": "KILLED"}
    assert client.cluster_application(app).data["app"]["finalStatus"] == "KILLED"


@pytest.mark.heddle_only
def test_a_submission_that_would_lose_something_is_refused(cluster):
    rest = Rest(not_the_leader(cluster), "ann")
    app = rest.call("POST", "apps/new-application").body["application-id"]
    command = {"commands": {"command": "true"}}
    for fields, words in [
        ({"am-container-spec": {**command, "environment": {"A": "b"}}}, "expected `entry`"),
        ({"am-container-spec": {"commands": None}}, "no commands"),
        ({"am-container-spec": command, "queue": "nowhere"}, "unknown queue 'nowhere'"),
        ({"am-container-spec": command, "priority": "high"}, "'high'"),
        ({"am-container-spec": command, "reservation-id": "r"}, "reservation system"),
    ]:
        body = {"application-id": app, "resource": {"memory": 512, "vCores": 1}, **fields}
        status, message = rest.call("POST", "apps", body).complaint
        assert (status, words in message) == (400, True), message
    assert rest.call("GET", f"apps/{app}").status == 404
