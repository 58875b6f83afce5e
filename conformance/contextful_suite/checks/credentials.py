"""What the checks of credentials share."""

import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from contextful_suite.harness.client import PROTOCOL_VERSION
from contextful_suite.harness.errors import Blocked, LeftOut
from contextful_suite.harness.project import flags

LACKS_BISCUIT = "the kit lacks biscuit-python, which has wheels for Python 3.11 to 3.13"


def verifying(cli, token, **options):
    """The words that verify `token`, by default against the project's own issuer."""
    if "public_key" not in options:
        options["public_key"] = cli.public_key
    return ["token", "verify", *flags(token=token, **options)]


def verified(cli, token, **options):
    return cli.succeed(*verifying(cli, token, **options)).json


def values_under(key, document):
    """Every value that `key` has at any depth, since no clause fixes how a verb nests its JSON."""
    if isinstance(document, list):
        return [value for item in document for value in values_under(key, item)]
    if not isinstance(document, dict):
        return []
    own = [document[key]] if document.get(key) is not None else []
    return own + values_under(key, list(document.values()))


def seconds_from_now(seconds):
    return datetime.fromtimestamp(time.time() + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def refused_start(cli, token, *, variables=None, **options):
    """Start `mcp`, which must refuse."""
    variables = {"CONTEXTFUL_TOKEN": token, **(variables or {})}
    ping = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'
    return cli.refusal(*cli.serving(**options), variables=variables, stdin=ping)


def ask_once(server, sql):
    """Ask one thing of a server that may have refused to start, and return all that it printed."""
    client = {"name": "contextful-kit", "version": "1"}
    greeting = {"protocolVersion": PROTOCOL_VERSION, "capabilities": {}, "clientInfo": client}
    call = {"name": "context.query", "arguments": {"sql": sql}}
    server.send({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting})
    server.notify("notifications/initialized")
    server.send({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call})
    return server.finish()


def listed_tables(caller):
    return sorted(entry["table"] for entry in caller.describe()["tables"])


def with_block(cli, token, facts, **parameters):
    """Append a block as any holder can, past the verb's own checks. For advisory checks only."""
    pytest.importorskip("biscuit_auth", reason=LACKS_BISCUIT)
    from biscuit_auth import Biscuit, BiscuitValidationError, BlockBuilder, PublicKey

    try:
        parent = Biscuit.from_base64(token, PublicKey(cli.public_key))
    except (BiscuitValidationError, ValueError):
        raise Blocked("the target's credentials are not Biscuit tokens", optional=True) from None
    return parent.append(BlockBuilder(facts, parameters)).to_base64()


def on_each_transport(caller):
    """The caller on the run's transport, and on the other too if the target claims it."""
    callers = [caller]
    with suppress(LeftOut):
        callers.append(caller.over("http" if caller.transport == "stdio" else "stdio"))
    return callers
