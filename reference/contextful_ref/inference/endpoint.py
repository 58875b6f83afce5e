"""The one way out to a language model. Callers bring prompts; the key, the pace and the record of
each call are kept here."""

import http.client
import os
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from contextful_ref.base import disk
from contextful_ref.base.clock import format_instant
from contextful_ref.base.errors import ContextfulError
from contextful_ref.manifest.project import Project

Message = dict[str, str]
T = TypeVar("T")

TIMEOUT_SECONDS = 120
MAX_REPLY_BYTES = 16 * 2**20
_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}


class _Content(msgspec.Struct):
    content: str


class _Choice(msgspec.Struct):
    message: _Content


class _Chat(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]


class Endpoint:
    def __init__(self, project: Project, url: str | None = None) -> None:
        """`url` is the address that a verb or a job names, if it names one."""
        self._declared = project.manifest.inference
        known = {each.rstrip("/") for each in (url, self._declared.endpoint) if each}
        # spec: connector.infer.model-endpoint
        if len(known) != 1:
            cause = "another" if known else "no"
            raise ContextfulError(f"[inference] in the manifest declares {cause} `endpoint`")
        self._address = urlsplit(known.pop())
        if self._address.scheme not in _CONNECTIONS or not self._address.hostname:
            raise ContextfulError("the model endpoint must be an http or https URL")
        self._directory = project.directory / ".contextful" / "inference"

    def chat(self, model: str, messages: list[Message]) -> str:
        # spec: read.synthesize.model-request
        request = {"model": model, "messages": messages, "temperature": 0}
        return self._call("chat/completions", request, _Chat).choices[0].message.content

    def embeddings(self, model: str, texts: Sequence[str]) -> list[list[float]]:
        data = self._call("embeddings", {"model": model, "input": texts}, _Embeddings).data
        vectors = [each.embedding for each in sorted(data, key=lambda each: each.index)]
        if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1 or not vectors[0]:
            raise _failed("it did not give one vector, of one size, for each text")
        return vectors

    def _call(self, route: str, request: dict[str, Any], shape: type[T]) -> T:
        disk.make_directories(self._directory)
        # spec: connector.infer.host-rate-limit
        self._wait_for_turn()
        started, status = time.time_ns(), "error"
        try:
            reply = msgspec.json.decode(self._post(route, msgspec.json.encode(request)), type=shape)
            status = "ok"
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise _failed(f"its reply is malformed: {error}") from None
        finally:
            # spec: connector.infer.host-span
            self._record(route, request["model"], started, status)
        return reply

    def _post(self, route: str, body: bytes) -> bytes:
        # http.client follows no redirect and uses no proxy, so the key goes to one address.
        address, headers = self._address, {"Content-Type": "application/json"}
        # spec: connector.infer.host-credential
        if key := os.environ.get("CONTEXTFUL_INFERENCE_KEY", "").strip():
            headers["Authorization"] = f"Bearer {key}"
        target = f"{address.path}/{route}" + (address.query and f"?{address.query}")
        try:
            connect = _CONNECTIONS[address.scheme]
            connection = connect(str(address.hostname), address.port, timeout=TIMEOUT_SECONDS)
            with closing(connection):
                connection.request("POST", target, body, headers)
                response = connection.getresponse()
                # spec: read.synthesize.endpoint-failure
                if not 200 <= response.status < 300:
                    raise _failed(f"it answered with status {response.status}")
                return bytes(response.read(MAX_REPLY_BYTES))
        except OSError as error:
            raise _failed(str(error)) from None
        except (ValueError, http.client.HTTPException) as error:
            # The text of these can quote a header, and so the key.
            raise _failed(f"the exchange was malformed ({type(error).__name__})") from None

    def _wait_for_turn(self) -> None:
        """Space calls evenly, across all the processes of a project."""
        if (limit := self._declared.requests_per_minute) is None:
            return
        last_call = self._directory / "last-call"
        with disk.locked(self._directory / "turn.lock"):
            if last_call.exists():
                elapsed = max(0.0, time.time() - last_call.stat().st_mtime)
                time.sleep(max(0.0, 60 / limit - elapsed))
            last_call.touch()

    def _record(self, route: str, model: str, started: int, status: str) -> None:
        # A span holds no prompt and no reply, so that an erasure need not reach it.
        span = {
            "name": f"{route} {model}",
            "start_time": format_instant(started),
            "end_time": format_instant(time.time_ns()),
            "status": status,
            "attributes": {"gen_ai.request.model": model, "server.address": self._address.hostname},
        }
        with (self._directory / "spans.jsonl").open("ab", buffering=0) as spans:
            spans.write(msgspec.json.encode(span) + b"\n")


def _failed(cause: str) -> ContextfulError:
    return ContextfulError(f"the model endpoint failed: {cause}")
