"""`POST /memory/claims`: the one route that writes, kept apart from MCP and from browsers."""

import msgspec

from contextful_ref.authority.network import NetworkAdmission
from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.face.http.admission import admit
from contextful_ref.face.http.exchange import Request, Response
from contextful_ref.memory.claims import StatedClaim, malformed
from contextful_ref.read.reader import Reader

_FAULT = "MemoryClaimWriteRefused"
_STATUSES = {
    "AuthorityExpired": 401,
    "AuthorityRevoked": 401,
    "EnforceCredentialShapedValue": 400,
    "GrantWriteNotCovered": 403,
    "MemoryClaimBrowserRefused": 403,
    "MemoryClaimScopeRefused": 403,
    _FAULT: 503,
}


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    into: str
    actor: str
    session: str
    dedup_key: str
    claim: StatedClaim


def post(reader: Reader, admission: NetworkAdmission, request: Request) -> Response:
    try:
        return Response(200, msgspec.json.encode(_write(reader, admission, request)))
    except Refusal as refusal:
        if refusal.identifier in _STATUSES or refusal.identifier.startswith("Memory"):
            return _refused(refusal)
    except (ContextfulError, OSError):
        pass
    # The cause may name the store's files, which are not the caller's to know.
    # spec: read.revise.served-fault
    return _refused(Refusal(_FAULT, "the store could not take the claim"))


def _write(reader: Reader, admission: NetworkAdmission, request: Request) -> dict[str, object]:
    from contextful_ref.memory.claim_writes import write_directly
    from contextful_ref.memory.writer import Writer

    # spec: read.revise.browser-request
    if request.header(b"origin") is not None:
        raise Refusal("MemoryClaimBrowserRefused", "a browser must not hold a writer's credential")
    # spec: read.revise.served-write
    credential = admit(admission, request)
    try:
        body = msgspec.json.decode(request.body, type=_Body)
    except (ValueError, RecursionError) as error:
        raise malformed(error) from None
    actor, task = credential.subject.on_behalf_of, credential.subject.task
    # spec: read.revise.served-scope
    if (body.actor, body.session) != (actor, task) or ":" in body.session:
        raise Refusal("MemoryClaimScopeRefused", "`actor` and `session` must be the credential's")
    # spec: read.revise.malformed-request
    if body.claim.scope is not None or not body.dedup_key.strip():
        raise malformed("the claim takes no scope, and needs a `dedup_key`")
    scope = f"console:{actor}:{task}"
    claim = msgspec.structs.replace(body.claim, scope=scope)
    # spec: read.revise.served-gates
    written = write_directly(Writer(reader, credential), body.into, claim, None, body.dedup_key)
    # spec: read.revise.served-dedup
    return {"landed": written.claim_id is not None, "scope": scope, "claim_id": written.claim_id}


def _refused(refusal: Refusal) -> Response:
    status = _STATUSES.get(refusal.identifier, 400)
    error = {"http": status, "identifier": refusal.identifier, "message": str(refusal)[:400]}
    retry = ((b"retry-after", b"1"),) if status == 503 else ()
    return Response(status, msgspec.json.encode({"error": error}), retry)
