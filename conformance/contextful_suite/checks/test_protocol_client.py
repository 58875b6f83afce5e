"""The official MCP client, on either transport."""

import asyncio
import json

from contextful_suite import request_message, requirement
from contextful_suite.checks.listening import FIRST_TITLE
from contextful_suite.harness.client import GREETING

STATELESS = "2026-07-28"


async def converse(server, caller, seconds, **options):
    """List and call; return the version, the tools' names, the rows, and whether it was refused."""
    import mcp

    # The client may spend a whole deadline on a discovery probe that a server ignores.
    async with asyncio.timeout(3 * seconds), mcp.Client(server, **options) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        result = await client.call_tool("context.query", {"sql": FIRST_TITLE})
        payload = result.structured_content or json.loads(result.content[0].text)
        try:
            forbidden = {"sql": "SELECT id FROM payroll"}
            refused = (await client.call_tool("context.query", forbidden)).is_error
        except mcp.MCPError:
            refused = True
        rows = json.loads(caller.stamps.take_off(json.dumps(payload["rows"]).encode()))
        return client.protocol_version, names, rows, refused


def converse_over_http(listener, caller, seconds, mode):
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    async def session():
        headers = {"authorization": f"Bearer {caller.credential}"}
        async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=seconds) as web:
            server = streamable_http_client(listener.url, http_client=web)
            return await converse(server, caller, seconds, mode=mode)

    # One exchange of the harness's own, so that a failure's report shows the server.
    listener.post(caller, request_message("ping"))
    return asyncio.run(session())


@requirement("read.protocol.real-client")
def test_the_official_client_lists_reads_and_sees_a_refusal(office, analyst, deadline_seconds):
    _, names, rows, refused = (
        converse_over_http(office.listener, analyst, deadline_seconds, "legacy")
        if analyst.transport == "http"
        else asyncio.run(converse(analyst.sdk_parameters(), analyst, deadline_seconds))
    )

    assert "context.query" in names
    assert rows == [["Handbook"]]
    assert refused is True


@requirement("read.register.network-transport")
def test_the_official_client_works_over_http(office, analyst, deadline_seconds):
    _, names, rows, refused = converse_over_http(
        office.listener, analyst, deadline_seconds, "legacy"
    )

    assert "context.query" in names
    assert (rows, refused) == ([["Handbook"]], True)


@requirement("read.protocol.stateless-revision")
def test_the_stateless_revision_is_served_beside_the_handshake(office, analyst, deadline_seconds):
    meta = {
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientInfo": GREETING["clientInfo"],
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    headers = {"mcp-protocol-version": STATELESS, "mcp-method": "server/discover"}
    listener = office.listener

    discovery = listener.post(analyst, request_message("server/discover", {"_meta": meta}), headers)
    greeted = listener.client(analyst).result("initialize", GREETING)

    assert "result" in discovery.response
    spoken = discovery.response["result"]["supportedVersions"]
    assert STATELESS in spoken
    assert greeted["protocolVersion"] == GREETING["protocolVersion"]
    assert greeted["protocolVersion"] in spoken
    assert "tools" in discovery.response["result"]["capabilities"]

    version, names, rows, refused = converse_over_http(listener, analyst, deadline_seconds, "auto")

    assert "context.query" in names
    assert (version, rows, refused) == (STATELESS, [["Handbook"]], True)
