"""MCP over JSON-RPC, and the transports that carry it."""
