"""Admitting one request, and the statuses by which that fails."""

from contextful_ref.authority.credential import Credential
from contextful_ref.authority.network import NetworkAdmission
from contextful_ref.authority.revocation import Unavailable
from contextful_ref.base.errors import Refusal
from contextful_ref.face.http.exchange import Rejected, Request, Response, unavailable
from contextful_ref.face.results import refusal_payload

# spec: read.register.credential-missing
_CHALLENGE = b'DPoP realm="contextful", algs="EdDSA", Bearer realm="contextful"'


def admit(admission: NetworkAdmission, request: Request, refuse_as: str = "") -> Credential:
    """The request's credential. `refuse_as` is for a route with an identifier of its own."""
    authorization, proof = request.header(b"authorization"), request.header(b"dpop")
    try:
        # spec: read.register.per-request-admission
        return admission.admit(authorization, proof, request.method, request.target, request.body)
    except Unavailable as error:
        # spec: read.register.per-request-revocation
        raise Rejected(unavailable(str(error))) from None
    except Refusal as refusal:
        payload = refusal_payload(Refusal(refuse_as, str(refusal)) if refuse_as else refusal, 401)
        # spec: read.register.admission-refused, read.register.credential-missing
        status = 401
        raise Rejected(Response(status, payload, ((b"www-authenticate", _CHALLENGE),))) from None
