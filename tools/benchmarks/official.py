"""Tool calls through the official `mcp` client, as an agent's host would make them."""

import asyncio
from collections.abc import Iterable
from typing import Any

from benchmarks.programs import Command

Call = tuple[str, dict[str, Any]]  # a tool, and its arguments


def query(sql: str) -> Call:
    return "context.query", {"sql": sql}


def call_tools(server: Command, calls: Iterable[Call]) -> list[Any]:
    return asyncio.run(_call_tools(server, calls))


async def _call_tools(server: Command, calls: Iterable[Call]) -> list[Any]:
    from mcp import Client, StdioServerParameters

    program, *arguments = map(str, server.words)
    parameters = StdioServerParameters(
        command=program, args=arguments, cwd=server.folder, env=server.environment
    )
    async with Client(parameters) as client:
        return [await client.call_tool(*call) for call in calls]
