"""A scripted OpenAI-compatible endpoint on loopback, at which any target can be pointed."""

import json
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from contextful_suite.harness.answers import Json
from contextful_suite.harness.journal import JOURNAL

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


@dataclass(frozen=True)
class ModelCall:
    path: str
    headers: dict[str, str]
    """By lower-case name."""
    body: Json

    @property
    def text(self) -> str:
        """All that the model was told, whatever the roles."""
        return "\n".join(str(message.get("content")) for message in self.body.get("messages", []))


@dataclass(frozen=True)
class RawReply:
    status: int
    body: str = ""
    headers: tuple[tuple[str, str], ...] = ()


Said = str | Json | RawReply
"""The model's text, an object that is sent as JSON text, or a whole HTTP reply."""


class ScriptedEndpoint:
    """Gives the scripted answers in turn, and repeats the last. An answer may be a function."""

    def __init__(self, *script: Said | Callable[[ModelCall], Said]) -> None:
        self.calls: list[ModelCall] = []
        self.fetched: list[str] = []
        """The paths asked for by `GET`, into which a client may turn a redirected call."""
        self.script = list(script)
        self._lock = threading.Lock()
        endpoint, given = self, list[Json]()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                asked = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
                headers = {name.lower(): value for name, value in self.headers.items()}
                reply = endpoint._answer(ModelCall(self.path, headers, json.loads(asked)))
                given.append({"asked": asked, **asdict(reply)})
                self.send_response(reply.status)
                for name, value in (("Content-Type", "application/json"), *reply.headers):
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(reply.body.encode())))
                self.end_headers()
                self.wfile.write(reply.body.encode())

            def do_GET(self) -> None:
                endpoint.fetched.append(self.path)
                self.send_error(405)

            def log_message(self, format: str, *args: Any) -> None:
                """Calls are kept in `calls`."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{address}/v1"
        JOURNAL.note_endpoint(address, given)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, call: ModelCall) -> RawReply:
        if any(each.get("role") not in _ROLES for each in call.body.get("messages", [])):
            return RawReply(400, json.dumps({"error": {"message": "a message has no known role"}}))
        with self._lock:
            self.calls.append(call)
            step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        said = step(call) if callable(step) else step
        if isinstance(said, RawReply):
            return said
        message = {
            "role": "assistant",
            "content": said if isinstance(said, str) else json.dumps(said),
        }
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return RawReply(200, json.dumps({"object": "chat.completion", "choices": [choice]}))
