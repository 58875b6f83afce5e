"""Run the official clients and the conformance scenarios, a line for each. Exit 1 if any fails."""

import asyncio
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from interop import node
from interop.shop import Shop

# docs/http.md says why the other scenarios do not apply.
SCENARIOS = (
    "server-initialize",
    "ping",
    "tools-list",
    "tools-call-simple-text",
    "tools-call-error",
    "dns-rebinding-protection",
)
ADMITTED, REFUSED = "SELECT name FROM orders", "SELECT name FROM payroll"
DEADLINE_SECONDS = 120

Sighting = dict[str, Any]
Outcome = tuple[str, str | None]  # what was tried, and the evidence if it failed


def main() -> int:
    program = node.prepare()
    failed = False
    with tempfile.TemporaryDirectory(prefix="contextful-interop-") as folder:
        shop = Shop(Path(folder))
        with shop.listening() as (url, proxy_url):
            sightings = asyncio.run(python_sightings(shop, url))
            sightings += typescript_sightings(program, shop, url)
            for name, fault in (*map(judge, sightings), *scenarios(program, proxy_url, folder)):
                print(f"FAIL {name}\n{fault}" if fault else f"pass {name}")
                failed |= bool(fault)
    return int(failed)


async def python_sightings(shop: Shop, url: str) -> list[Sighting]:
    sightings = []
    async with (
        asyncio.timeout(DEADLINE_SECONDS),
        httpx2.AsyncClient(headers=shop.headers, trust_env=False, timeout=None) as http,
    ):
        for mode in ("legacy", "auto"):
            transports: dict[str, Any] = {
                "stdio": mcp.StdioServerParameters(**shop.stdio),
                "http": streamable_http_client(url, http_client=http),
            }
            for name, transport in transports.items():
                async with mcp.Client(transport, mode=mode) as client:
                    seen = await converse(client)
                sightings.append({"client": "mcp (Python)", "transport": name, "mode": mode} | seen)
    return sightings


async def converse(client: mcp.Client) -> Sighting:
    admitted = await client.call_tool("context.query", {"sql": ADMITTED})
    refused = await client.call_tool("context.query", {"sql": REFUSED})
    # The scenario that calls this template would take a refusal's text for a result.
    template = await client.call_tool("test_simple_text")
    if template.is_error:
        raise RuntimeError(f"the template's tool failed: {template.content}")
    return {
        "stateless": client.protocol_version == "2026-07-28",
        "tools": [tool.name for tool in (await client.list_tools()).tools],
        "rows": admitted.structured_content["rows"],
        "refusal": refused.structured_content["error"]["identifier"] if refused.is_error else None,
    }


def typescript_sightings(program: str, shop: Shop, url: str) -> list[Sighting]:
    plan = {"stdio": shop.stdio, "url": url, "headers": shop.headers}
    printed = subprocess.check_output(
        [program, node.HOME / "clients.mjs"],
        input=json.dumps(plan | {"admitted": ADMITTED, "refused": REFUSED}).encode(),
        timeout=DEADLINE_SECONDS,
    )
    return list(json.loads(printed))


def judge(seen: Sighting) -> Outcome:
    # In `auto` mode a client would hide a broken stateless revision by falling back.
    stateless = seen["mode"] == "auto"
    right = (
        seen["stateless"] == stateless
        and "context.query" in seen["tools"]
        and seen["rows"] == [["Žižkov"]]
        and seen["refusal"] == "EnforceUnknownRelation"
    )
    name = f"{seen['client']} over {seen['transport']}, {'stateless' if stateless else 'handshake'}"
    return name, None if right else json.dumps(seen)


def scenarios(program: str, url: str, folder: str) -> Iterator[Outcome]:
    tool = node.HOME / "node_modules/@modelcontextprotocol/conformance/dist/index.js"
    for scenario in SCENARIOS:
        done = subprocess.run(
            [program, tool, "server", "--url", url, "--scenario", scenario],
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
        )
        evidence = f"exit {done.returncode}\n{done.stdout}{done.stderr}"
        yield f"scenario {scenario}", evidence if done.returncode else None


if __name__ == "__main__":
    sys.exit(main())
