"""One tour of the REST API, to be taken on stock YARN and on Heddle."""

import getpass
import json
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from .cluster import running_cluster
from .labelled import queues
from .managers import Manager
from .rest import Answer, Rest
from .wait import wait_until

SETTINGS = {
    "yarn.cluster.max-application-priority": 10,
    "yarn.scheduler.configuration.store.class": "memory",
}
# These keys change nothing but what `scheduler` and the beans show.
SHOWN_KEYS = {
    "user-metrics.enable": True,
    "root.batch.acl_application_max_priority": "[user=* max_priority=10]",
    "root.auto-queue-creation-v2.template.user-limit-factor": 2,
    "root.auto-queue-creation-v2.leaf-template.maximum-applications": 7,
}
BEANS = ["ClusterMetrics", "QueueMetrics", "PartitionQueueMetrics", "RMInfo", "RMNMInfo"]
XSI_TYPE = "{http://www.w3.org/2001/XMLSchema-instance}type"
LABELS = [{"name": "CORE", "exclusivity": True}, {"name": "TASK"}, {"name": "SMALL"}]


def json_paths(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from json_paths(item, path)
        return
    yield path
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield from json_paths(inner, f"{path}/{key}")


def xml_paths(element: Element, path: str = "") -> Iterator[str]:
    yield path
    if XSI_TYPE in element.attrib:
        yield f"{path}/type"
    for child in element:
        yield from xml_paths(child, f"{path}/{child.tag}")


class Survey:
    def __init__(self, rest: Rest, node: str, client_port: int):
        self.rest, self.node, self.client_port = rest, node, client_port
        self.answers: dict[str, Answer] = {}

    def note(self, name: str, route: str, method: str = "GET", body: object = None) -> None:
        self.answers[name] = self.rest.call(method, route, body)
        # Stock answers 500 where a 404 would be in XML.
        if method == "GET" and self.answers[name].status != 404:
            self.note_xml(name, self.rest.xml(method, route))

    def note_xml(self, name: str, root: Element) -> None:
        """The XML must have the fields of the JSON, so only its root and types are compared."""
        status, body = self.answers[name]
        if list(body) == [root.tag]:
            body = body[root.tag]
        assert set(xml_paths(root)) == set(json_paths(body)), name
        types = sorted(f"{it.tag} {it.get(XSI_TYPE)}" for it in root.iter() if it.get(XSI_TYPE))
        self.answers[f"XML of {name}"] = Answer(status, {"root": root.tag, "types": types})

    def beans(self) -> None:
        def have_caught_up() -> bool:
            """Stock keeps each bean's figures for a second."""
            every = self.rest.beans("qry=Hadoop:name=*QueueMetrics,*")
            beans = {name: it for name, it in every.items() if ",user=" not in name}
            of_users = [it for name, it in every.items() if ",user=" in name]
            held = [
                it for name, it in beans.items() if re.match(r"Queue|\w+,partition=(,|$)", name)
            ]
            wanted = [it for name, it in beans.items() if "=CORE" in name]
            held_by_users = [it for name, it in every.items() if re.search("=,.*,user=", name)]
            wanted_by_users = [it for name, it in every.items() if re.search("=CORE.*,user=", name)]
            return (
                sum(it["AllocatedContainers"] for it in held) == 5
                and sum(it["AllocatedContainers"] for it in held_by_users) == 2
                and sum(it["PendingContainers"] for it in wanted) == 3
                and sum(it["PendingContainers"] for it in wanted_by_users) == 2
                and sum(it.get("AppsSubmitted", 0) for it in held) == 4
                and sum(it.get("AppsSubmitted", 0) for it in of_users) == 4
            )

        wait_until("the beans to show the work", have_caught_up)
        for kind in [*BEANS, f"RpcActivityForPort{self.client_port}"]:
            for name, bean in self.rest.beans(f"qry=Hadoop:name={kind},*").items():
                if kind == "RMNMInfo":
                    bean["LiveNodeManagers"] = json.loads(bean["LiveNodeManagers"])
                text = re.sub(rf'(?<=[t"]){self.client_port}', "PORT", json.dumps([name, bean]))
                plain_name, plain = json.loads(text)
                self.answers[f"jmx {plain_name}"] = Answer(200, plain)

    def before_any_work(self) -> None:
        for route in ["apps", "nodes?states=LOST", "get-node-labels", "get-node-to-labels"]:
            self.note(f"empty {route}", route)
        self.note("empty label-mappings", "label-mappings")
        self.note("empty get-labels", f"nodes/{self.node}/get-labels")
        self.note("add one label", "add-node-labels", "POST", {"nodeLabelInfo": LABELS[0]})
        self.note("one label", "get-node-labels")
        self.note("add labels", "add-node-labels", "POST", {"nodeLabelInfo": LABELS[1:]})

    def with_work(self) -> None:
        fields = {"application-name": "tour", "application-tags": {"tag": ["Nightly"]}}
        app = self.rest.submit("sleep 600", {**fields, "application-type": "SHELL"})
        attempt = f"apps/{app}/appattempts/{app.replace('application', 'appattempt')}_000001"
        self.rest.await_state(app, "ACCEPTED")
        wait_until("an AM", lambda: self.rest.get(attempt)["appAttemptState"] == "LAUNCHED")
        container = self.rest.get(attempt)["amContainerId"]
        running = f"{attempt}/containers/{container}"
        wait_until("its container", lambda: self.rest.get(running)["containerState"] == "RUNNING")
        stuck = self.rest.submit("true", {"am-container-node-label-expression": "CORE"})
        self.rest.await_state(stuck, "ACCEPTED")

        for route in ["info", "metrics", "scheduler", "nodes", "appstatistics"]:
            self.note(route, route)
        self.beans()
        for route in ["userinfo", "get-rm-node-labels", "scheduler-conf", "scheduler-overview"]:
            self.note(route, route)
        self.note("access", "queues/batch/access?user=ann")
        self.note("access of no kind", "queues/batch/access?user=ann&queue-acl-type=odd")
        self.note("timeouts", f"apps/{app}/timeouts")
        self.note("lifetime", f"apps/{app}/timeouts/lifetime")
        self.note("statistics by type", "appstatistics?states=accepted&applicationTypes=shell")
        self.note("node", f"nodes/{self.node}")
        self.note("apps", "apps?applicationTags=nightly&states=ACCEPTED,RUNNING&queue=default")
        self.note("app", f"apps/{app}")
        self.note("stuck app", f"apps/{stuck}")
        self.note("attempts", f"apps/{app}/appattempts")
        self.note("stuck attempts", f"apps/{stuck}/appattempts")
        self.note("attempt", attempt)
        self.note("containers", f"{attempt}/containers")
        self.note("container", running)
        for field, value in {"priority": 3, "queue": "root.batch"}.items():
            self.note(f"put {field}", f"apps/{app}/{field}", "PUT", {field: value})
            self.note(field, f"apps/{app}/{field}")
        timeout = {"type": "LIFETIME", "expiryTime": "2099-01-01T00:00:00.000+0000"}
        self.note("put timeout", f"apps/{app}/timeout", "PUT", {"timeout": timeout})
        for each in [app, stuck]:
            self.rest.call("PUT", f"apps/{each}/state", {"state": "KILLED"})
            self.rest.await_state(each, "KILLED")
        self.note("kill again", f"apps/{app}/state", "PUT", {"state": "KILLED"})
        self.note("killed app", f"apps/{app}")
        self.note("new-application", "apps/new-application", "POST")
        self.note_xml("new-application", self.rest.xml("POST", "apps/new-application"))
        self.note("bad state", f"apps/{app}/state", "PUT", {"state": "RUNNING"})

    def labelling(self) -> None:
        self.note("replace-labels", f"nodes/{self.node}/replace-labels?labels=TASK", "POST")
        self.note("get-labels", f"nodes/{self.node}/get-labels")
        mapping = {"nodeToLabels": [{"nodeId": self.node, "labels": ["CORE"]}]}
        self.note("replace-node-to-labels", "replace-node-to-labels", "POST", mapping)
        self.note("labelled node", f"nodes/{self.node}")
        for route in ["get-node-labels", "get-node-to-labels", "label-mappings?labels=CORE"]:
            self.note(route, route)
        self.rest.call("POST", "add-node-labels", {"nodeLabelInfo": {"name": "SPARE"}})
        self.note("remove-node-labels", "remove-node-labels?labels=SPARE", "POST")

    def resizing(self) -> None:
        route, node = f"nodes/{self.node}/resource", f"nodes/{self.node}"
        size = {"resource": {"memory": 2048, "vCores": 3}, "overCommitTimeout": -1}
        # Stock's first answer may still have the old size.
        assert self.rest.call("POST", route, size).status == 200
        wait_until("a new size", lambda: self.rest.get(node)["node"]["availMemoryMB"] == 2048)
        self.note("resource", route, "POST", size)
        self.note("resource of no node", "nodes/nowhere:1/resource", "POST", size)

    def mistakes(self) -> None:
        routes = ["apps/application_1_0001", "apps/seven", "nodes/nowhere:1", "nodes?states=odd"]
        for route in [*routes, "apps?limit=0", "apps?states=odd", "apps?queue=nowhere"]:
            self.note(route, route)
        self.note("unknown label", f"nodes/{self.node}/replace-labels?labels=NONE", "POST")


def survey(root: Path, kind: type[Manager]) -> dict[str, Answer]:
    """Each answer, with what differs from run to run replaced by a name."""
    with running_cluster(root, {**queues(), **SHOWN_KEYS}, SETTINGS, kind, False) as cluster:
        (cluster.conf / "hadoop-metrics2.properties").write_text("*.period=1\n")
        manager = cluster.manager
        manager.start()
        cluster.add_nodes({"plain": 4096})
        asked = next((it for it in manager.IDS if it != manager.leader()), manager.IDS[0])
        rest = Rest(manager.address(asked, "webapp.address"), getpass.getuser())
        tour = Survey(rest, cluster.nodes["plain"].id, manager.ports[asked]["address"])
        tour.before_any_work()
        tour.with_work()
        tour.labelling()
        tour.resizing()
        tour.mistakes()
    text = json.dumps(tour.answers)
    text = re.sub(r"(localhost|127\.[\d.]+):\d+", "ADDRESS", text)
    text = re.sub(r"(?<=_)\d{13}(?=_)", "CLUSTER", text)
    text = re.sub(r"\b\d{13}\b", "1", text)
    return {name: Answer(*answer) for name, answer in json.loads(text).items()}
