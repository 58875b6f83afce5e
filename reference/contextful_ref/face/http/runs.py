"""`GET /runs/{run_id}/stream`: a WebSocket that sends a run's state and closes."""

import msgspec

from contextful_ref.authority.network import NetworkAdmission
from contextful_ref.face.http.admission import admit
from contextful_ref.face.http.exchange import Request, Response, problem
from contextful_ref.read.reader import Reader


def stream(reader: Reader, admission: NetworkAdmission, request: Request) -> Response:
    # spec: run.project.unauthenticated-upgrade
    credential = admit(admission, request, refuse_as="RunStreamUnauthorized")
    (run_id,) = request.segments
    # Row counts are left out, since they would count rows that the caller may not see.
    commits = [
        {"table": name, "node_id": run.node_id, "committed_at": run.committed_at}
        for name in reader.relations.names()
        if credential.allows("read", name)
        for run in reader.relations.stored(name).state.runs
        if run.run_id == run_id
    ]
    # spec: run.project.unauthenticated-upgrade
    if not commits:
        return problem(404, "no such run")
    if not request.websocket:
        return problem(426, "this route is a WebSocket", (b"upgrade", b"websocket"))
    # A landing shows only once it has committed, so there is no later state to wait for.
    state = {"run_id": run_id, "state": "committed", "commits": commits}
    return Response(101, msgspec.json.encode(state))
