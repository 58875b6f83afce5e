"""`POST /mcp`: stateless Streamable HTTP, with one message in and one JSON answer out."""

import base64
from functools import partial

from contextful_ref.authority.credential import Credential
from contextful_ref.authority.network import NetworkAdmission
from contextful_ref.face import messages, revisions, rpc
from contextful_ref.face.http.admission import admit
from contextful_ref.face.http.exchange import Request, Response, Work
from contextful_ref.face.messages import Message, ProtocolError, RequestId
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.reader import Reader


class Endpoint:
    def __init__(self, reader: Reader, admission: NetworkAdmission) -> None:
        self._reader = reader
        self._admission = admission
        self._running: dict[Interruption, tuple[Credential, RequestId]] = {}

    def post(self, request: Request) -> Response | Work:
        """Admission takes less time than a change of thread, so only the call goes to a thread."""
        credential = admit(self._admission, request)
        try:
            message = messages.decode(request.body)
            _check_headers(request, message)
            if message.id is None:
                self._notice(credential, message)
                # spec: read.register.stateless-session
                return Response(202)
            rpc.check_revision(message)
        except ProtocolError as error:
            # spec: read.register.malformed-body
            return Response(404 if error.code == messages.METHOD_NOT_FOUND else 400, error.answer)
        self._running[request.stop] = (credential, message.id)
        return partial(self._answer, credential, message, request.stop)

    def _answer(self, credential: Credential, message: Message, stop: Interruption) -> Response:
        try:
            # spec: read.register.network-transport
            return Response(200, rpc.answer(self._reader, credential, message, stop))
        finally:
            del self._running[stop]

    def _notice(self, sender: Credential, notification: Message) -> None:
        named = [
            stop
            for stop, (credential, request_id) in self._running.copy().items()
            if credential == sender and notification.cancels(request_id)
        ]
        # With no session, clients that share a credential can share an id. Then neither is stopped.
        if len(named) == 1:
            named[0].cancel()


def _check_headers(request: Request, message: Message) -> None:
    """Gateways route by these headers, so they must say what the body says."""
    version = request.header(b"mcp-protocol-version")
    stated = revisions.stated_version(message)
    if stated is None:
        # A handshake negotiates in its body, and may well open with a version that we lack.
        if version is None or message.method == "initialize":
            return
        revisions.check_supported(version, message)
        if message.id is None or version in revisions.HANDSHAKE:
            return
        raise ProtocolError(
            messages.INVALID_PARAMS, f"under {version}, `_meta` names the version", message.id
        )
    if message.id is None:
        return
    expected = {"MCP-Protocol-Version": stated}
    if stated not in revisions.HANDSHAKE:
        expected["Mcp-Method"] = message.method
        if message.method == "tools/call":
            expected["Mcp-Name"] = message.param("name")
    for name, value in expected.items():
        if _unwrapped(request.header(name.lower().encode())) != value:
            raise ProtocolError(
                messages.HEADER_MISMATCH, f"the `{name}` header must repeat the body", message.id
            )


def _unwrapped(value: str | None) -> str | None:
    """MCP sends text that a header cannot hold as `=?base64?...?=`."""
    if value is None or not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    try:
        return base64.b64decode(value[len("=?base64?") : -len("?=")], validate=True).decode()
    except ValueError:
        return None
