"""MCP's methods: one JSON-RPC request in, one answer out. No socket or stream is touched here."""

import sys
import traceback
from typing import Any

from contextful_ref import __version__
from contextful_ref.authority.credential import Credential
from contextful_ref.base.errors import ContextfulError, InvalidArguments
from contextful_ref.face import build, results, revisions
from contextful_ref.face.messages import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    Message,
    ProtocolError,
    encode,
)
from contextful_ref.read.interruption import Interruption
from contextful_ref.read.reader import Reader
from contextful_ref.tools import catalog

_SERVER_INFO = {"name": "contextful", "version": __version__}
_INTRODUCTION = {
    # spec: read.protocol.tools-only
    "capabilities": {"tools": {}},
    "instructions": (
        "Read-only access to the tables that your credential grants. Call `context.describe` to "
        "list them and to learn a table's columns, then `context.query` with one DuckDB SELECT."
    ),
    **build.IDENTITY,
}

_STATELESS_METHODS = ("server/discover", "tools/list", "tools/call")
_COMPLETE = {"resultType": "complete", "_meta": {revisions.SERVER_INFO_KEY: _SERVER_INFO}}
# What a caller is shown depends on its credential, which may be withdrawn at any moment.
_UNCACHED = {"cacheScope": "private", "ttlMs": 0}


def answer(reader: Reader, credential: Credential, request: Message, stop: Interruption) -> bytes:
    try:
        stateless = check_revision(request)
        result = _result(reader, credential, request, stop)
        if stateless:
            result |= _COMPLETE if request.method == "tools/call" else _COMPLETE | _UNCACHED
        # spec: read.protocol.request-id
        return encode(request.id, result=result)
    except ProtocolError as error:
        return error.answer
    except ContextfulError as error:
        return ProtocolError(INVALID_PARAMS, str(error)[:1024], request.id).answer
    except Exception:
        traceback.print_exc(file=sys.stderr)
        return ProtocolError(INTERNAL_ERROR, "the server failed; see its log", request.id).answer


def check_revision(request: Message) -> bool:
    """Refuse what the request's own revision rules out, and tell whether that is the stateless."""
    if revisions.is_stateless(request):
        if request.method not in _STATELESS_METHODS:
            raise _no_such_method(request)
        return True
    return request.method == "server/discover"


def _result(
    reader: Reader, credential: Credential, request: Message, stop: Interruption
) -> dict[str, Any]:
    if not isinstance(request.params, dict):
        raise InvalidArguments("`params` must be an object")
    # spec: read.protocol.handshake-optional
    if request.method == "tools/call":
        return _call(reader, credential, request.params, stop)
    if request.method == "tools/list":
        credential.recheck()
        return {"tools": catalog.list_tools(reader, credential)}
    if request.method == "initialize":
        return _initialize(request.params)
    # spec: read.protocol.stateless-revision
    if request.method == "server/discover":
        return {"supportedVersions": revisions.SUPPORTED, **_INTRODUCTION}
    # spec: read.protocol.ping
    if request.method == "ping":
        return {}
    raise _no_such_method(request)


def _no_such_method(request: Message) -> ProtocolError:
    return ProtocolError(METHOD_NOT_FOUND, f"no method `{request.method[:128]}`", request.id)


def _initialize(params: dict[str, Any]) -> dict[str, Any]:
    if params.get("require") is not None:
        build.require(params["require"])
    return {
        # spec: read.protocol.handshake
        "protocolVersion": revisions.negotiate(params),
        "serverInfo": _SERVER_INFO,
        **_INTRODUCTION,
    }


def _call(
    reader: Reader, credential: Credential, params: dict[str, Any], stop: Interruption
) -> dict[str, Any]:
    name, given = params.get("name"), params.get("arguments")
    if not isinstance(name, str) or not isinstance(given, dict | None):
        raise InvalidArguments("a call needs a tool's `name`, and an object as `arguments`")
    try:
        return results.success(catalog.call_tool(reader, credential, name, given or {}, stop))
    except InvalidArguments:
        raise
    except ContextfulError as error:
        return results.failure(error)
