"""The reference against MCP's official clients and conformance scenarios."""
