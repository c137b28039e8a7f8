"""Plain HTTP calls, for requests that stock clients would not build."""

import http.client
import json
from typing import Any, NamedTuple

from harness import PATIENCE_S

JSON_LENGTH = "Inference-Header-Content-Length"


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body[: int(self.headers.get(JSON_LENGTH, len(self.body)))])

    @property
    def data(self) -> list[Any]:
        assert self.status == 200, self.body
        return self.json["outputs"][0]["data"]

    def check(self, status: int, *message_parts: str) -> None:
        assert self.status == status, self.body
        for part in message_parts:
            assert part in self.json["error"]


class Connection(http.client.HTTPConnection):
    def __init__(self, server: Any) -> None:
        super().__init__(server.http, timeout=PATIENCE_S)

    def start(self, path: str, body: Any = None, headers: Any = None) -> "Connection":
        """A POST if there is a body. A dict is sent as JSON."""
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        self.request("GET" if body is None else "POST", path, content, headers or {})
        return self

    def reply(self) -> Reply:
        response = self.getresponse()
        return Reply(response.status, response.headers, response.read())


def call(server: Any, path: str, body: Any = None, headers: Any = None) -> Reply:
    connection = Connection(server)
    try:
        return connection.start(path, body, headers).reply()
    finally:
        connection.close()


def infer(server: Any, model: str, body: Any, headers: Any = None) -> Reply:
    return call(server, f"/v2/models/{model}/infer", body, headers)


def body(
    data: Any = (1, 2, 3, 4), shape: Any = (1, 4), datatype: Any = "FP32", **fields: Any
) -> Any:
    """A request whose one input is named x."""
    return {"inputs": [{"name": "x", "shape": shape, "datatype": datatype, "data": data}], **fields}
