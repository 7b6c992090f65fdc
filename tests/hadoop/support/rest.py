"""YARN's REST API, on one replica."""

import json
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPMessage, HTTPSConnection
from ssl import SSLContext
from typing import Any, NamedTuple
from xml.etree import ElementTree

from .wait import PATIENCE_S, wait_until

JSON = "application/json"
XML = "application/xml"
BASE = "/ws/v1/cluster"


class Answer(NamedTuple):
    status: int
    body: Any

    @property
    def complaint(self) -> tuple[int, str]:
        return self.status, self.body["RemoteException"]["message"]


class Page(NamedTuple):
    status: int
    headers: HTTPMessage
    text: str


class Rest:
    def __init__(self, address: str, user: str = "", tls: SSLContext | None = None):
        self.address, self.user, self.tls = address, user, tls

    def send(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Page:
        """Follows no redirect. A body of bytes is sent as it is."""
        if self.user:
            path += f"{'&' if '?' in path else '?'}user.name={self.user}"
        headers = {"Accept": JSON, "Content-Type": JSON, **(headers or {})}
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection = HTTPConnection(self.address, timeout=PATIENCE_S)
        if self.tls:
            connection = HTTPSConnection(self.address, timeout=PATIENCE_S, context=self.tls)
        try:
            connection.request(method, path, sent, headers)
            response = connection.getresponse()
            return Page(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def call(
        self, method: str, route: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Answer:
        status, _, text = self.send(method, f"{BASE}/{route}", body, headers)
        return Answer(status, json.loads(text) if text else None)

    def xml(self, method: str, route: str, body: str = "") -> ElementTree.Element:
        """A call in XML, which must have an answer."""
        headers = {"Accept": XML, "Content-Type": XML}
        page = self.send(method, f"{BASE}/{route}", body.encode() or None, headers)
        assert page.headers.get_content_type() == XML, page
        return ElementTree.fromstring(page.text)

    def beans(self, query: str) -> dict[str, dict[str, Any]]:
        """From `/jmx`, by what follows `name=`."""
        beans = json.loads(self.send("GET", f"/jmx?{query}").text)["beans"]
        return {bean["name"].partition(",name=")[2]: bean for bean in beans}

    def get(self, route: str) -> Any:
        answer = self.call("GET", route)
        assert answer.status == 200, answer
        return answer.body

    def submit(self, command: str, fields: Mapping[str, object]) -> str:
        """An application whose AM is a shell command, and so never registers."""
        app = str(self.call("POST", "apps/new-application").body["application-id"])
        submission = {
            "application-id": app,
            "am-container-spec": {"commands": {"command": command}},
            "resource": {"memory": 512, "vCores": 1},
            **fields,
        }
        answer = self.call("POST", "apps", submission)
        assert answer.status == 202, answer
        return app

    def await_state(self, app: str, state: str) -> None:
        wait_until(f"{app} to be {state}", lambda: self.get(f"apps/{app}/state")["state"] == state)
