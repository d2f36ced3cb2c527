"""Plain HTTP calls to a server, with Python's own client."""

import http.client
import json
import re
from typing import NamedTuple

from driver import CHECKOUT, PATIENCE


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        assert self.headers["content-type"] == "application/json", self
        return json.loads(self.text)

    @property
    def refusal(self):
        return self.status, self.json["code"]


class Web:
    def __init__(self, server, token=None, tls=None):
        self._address = server.address
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        self._tls = tls

    def send(self, method, path, body=None, **headers):
        """A path with no slash in front is under /api/v1/."""
        connection = (
            http.client.HTTPSConnection(self._address, timeout=PATIENCE, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(self._address, timeout=PATIENCE)
        )
        try:
            path = path if path.startswith("/") else f"/api/v1/{path}"
            connection.request(method, path, body, self._headers | headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def json(self, method, path, body=None):
        reply = self.send(method, path, body)
        assert reply.status in (200, 201), reply
        return reply.json

    def get(self, path):
        return self.json("GET", path)

    def metrics(self):
        """Each sample's value, by its name and labels as they are written."""
        reply = self.send("GET", "/metrics")
        assert reply.status == 200, reply
        lines = (line.rpartition(" ") for line in reply.text.splitlines() if line[0] != "#")
        return {series: float(value) for series, _, value in lines}


def routes():
    """From the source, so that a new one is tested without anyone remembering to."""
    source = (CHECKOUT / "cli/src/http/api.rs").read_text()
    return [
        (method.upper(), path)
        for path, handlers in re.findall(r'\.route\("/(.*?)", (.*)\)', source)
        for method in re.findall(r"\b(get|post|put|delete)\(", handlers)
    ]
