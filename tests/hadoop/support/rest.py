"""YARN's REST API, on one replica."""

import json
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPSConnection
from ssl import SSLContext
from typing import Any, NamedTuple

from .wait import PATIENCE_S, wait_until

JSON = "application/json"


class Answer(NamedTuple):
    status: int
    body: Any

    @property
    def complaint(self) -> tuple[int, str]:
        return self.status, self.body["RemoteException"]["message"]


class Rest:
    def __init__(self, address: str, user: str = "", tls: SSLContext | None = None):
        self.address, self.user, self.tls = address, user, tls

    def call(
        self, method: str, route: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Answer:
        """Follows no redirect. A body of bytes is sent as it is."""
        path = f"/ws/v1/cluster/{route}{'&' if '?' in route else '?'}user.name={self.user}"
        headers = {"Accept": JSON, "Content-Type": JSON, **(headers or {})}
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection = HTTPConnection(self.address, timeout=PATIENCE_S)
        if self.tls:
            connection = HTTPSConnection(self.address, timeout=PATIENCE_S, context=self.tls)
        try:
            connection.request(method, path, sent, headers)
            response = connection.getresponse()
            text = response.read()
        finally:
            connection.close()
        return Answer(response.status, json.loads(text) if text else None)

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
