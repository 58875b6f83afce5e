"""The HTTP transport, which only `serve` imports.

server (socket, signals) → connection (framing) → app (slots, size, route, origin) → a route
"""
