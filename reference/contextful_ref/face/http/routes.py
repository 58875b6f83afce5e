"""Every route of the listener. `spec/openapi.yaml` describes the same set."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import msgspec

from contextful_ref.authority.network import NetworkAdmission
from contextful_ref.face import build
from contextful_ref.face.http import claims, mcp, runs
from contextful_ref.face.http.exchange import Request, Response
from contextful_ref.read.reader import Reader


@dataclass(frozen=True)
class Route:
    """A public route is open to any origin and runs on the event loop, so it must never wait."""

    method: str
    path: str
    handle: Callable[[Request], Response]
    public: bool = False
    judges_origin: bool = False

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(re.sub(r"\{\w+\}", "([^/]+)", self.path))


def routes(reader: Reader, admission: NetworkAdmission) -> list[Route]:
    return [
        Route("POST", "/mcp", mcp.Endpoint(reader, admission).post),
        Route(
            "POST", "/memory/claims", partial(claims.post, reader, admission), judges_origin=True
        ),
        Route("GET", "/health", _health, public=True),
        Route("GET", "/runs/{run_id}/stream", partial(runs.stream, reader, admission)),
    ]


def _health(request: Request) -> Response:
    # The store is a local directory, so nothing is ever left to fetch.
    # spec: read.register.health, read.register.health-hydrated
    return Response(200, msgspec.json.encode({**build.IDENTITY, "hydration": "complete"}))
