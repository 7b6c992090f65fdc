"""One tour of the REST API, to be taken on stock YARN and on Heddle."""

import getpass
import json
import re
from pathlib import Path

from .cluster import running_cluster
from .labelled import queues
from .managers import Manager
from .rest import Answer, Rest
from .wait import wait_until

SETTINGS = {"yarn.cluster.max-application-priority": 10}
LABELS = [{"name": "CORE", "exclusivity": True}, {"name": "TASK"}, {"name": "SMALL"}]


class Survey:
    def __init__(self, rest: Rest, node: str):
        self.rest, self.node = rest, node
        self.answers: dict[str, Answer] = {}

    def note(self, name: str, route: str, method: str = "GET", body: object = None) -> None:
        self.answers[name] = self.rest.call(method, route, body)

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
        for each in [app, stuck]:
            self.rest.call("PUT", f"apps/{each}/state", {"state": "KILLED"})
            self.rest.await_state(each, "KILLED")
        self.note("kill again", f"apps/{app}/state", "PUT", {"state": "KILLED"})
        self.note("killed app", f"apps/{app}")
        self.note("new-application", "apps/new-application", "POST")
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

    def mistakes(self) -> None:
        routes = ["apps/application_1_0001", "apps/seven", "nodes/nowhere:1", "nodes?states=odd"]
        for route in [*routes, "apps?limit=0", "apps?states=odd", "apps?queue=nowhere"]:
            self.note(route, route)
        self.note("unknown label", f"nodes/{self.node}/replace-labels?labels=NONE", "POST")


def survey(root: Path, kind: type[Manager]) -> dict[str, Answer]:
    """Each answer, with what differs from run to run replaced by a name."""
    with running_cluster(root, queues(), SETTINGS, kind) as cluster:
        cluster.add_nodes({"plain": 4096})
        manager = cluster.manager
        asked = next((it for it in manager.IDS if it != manager.leader()), manager.IDS[0])
        rest = Rest(manager.address(asked, "webapp.address"), getpass.getuser())
        tour = Survey(rest, cluster.nodes["plain"].id)
        tour.before_any_work()
        tour.with_work()
        tour.labelling()
        tour.mistakes()
    text = json.dumps(tour.answers)
    text = re.sub(r"(localhost|127\.[\d.]+):\d+", "ADDRESS", text)
    text = re.sub(r"(?<=_)\d{13}(?=_)", "CLUSTER", text)
    text = re.sub(r"\b\d{13}\b", "1", text)
    return {name: Answer(*answer) for name, answer in json.loads(text).items()}
