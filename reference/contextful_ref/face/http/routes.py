"""Every route of the listener. `spec/openapi.yaml` describes the same set."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import msgspec

from contextful_ref.authority.network import NetworkAdmission
from contextful_ref.face import build
from contextful_ref.face.http import mcp, runs, writes
from contextful_ref.face.http.exchange import Request, Response, Work
from contextful_ref.read.reader import Reader


@dataclass(frozen=True)
class Route:
    """`handle` runs on the event loop, and returns what may wait as work for a thread.

    A public route is open to any origin, and reads no body.
    """

    method: str
    path: str
    handle: Callable[[Request], Response | Work]
    public: bool = False
    checks_own_origin: bool = False

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(re.sub(r"\{\w+\}", "([^/]+)", self.path))


def routes(reader: Reader, admission: NetworkAdmission) -> list[Route]:
    def on_a_thread(handle: Callable[..., Response]) -> Callable[[Request], Work]:
        return lambda request: partial(handle, reader, admission, request)

    return [
        Route("POST", "/mcp", mcp.Endpoint(reader, admission).post),
        Route("POST", "/memory/claims", on_a_thread(writes.post), checks_own_origin=True),
        Route("GET", "/health", _health, public=True),
        Route("GET", "/runs/{run_id}/stream", on_a_thread(runs.stream)),
    ]


def _health(request: Request) -> Response:
    # The store is a local directory, so nothing is ever left to fetch.
    # spec: read.register.health, read.register.health-hydrated
    return Response(200, msgspec.json.encode({**build.IDENTITY, "hydration": "complete"}))
