"""The `contextful-kit` command and the tools behind it."""

__version__ = "0.1.0"
