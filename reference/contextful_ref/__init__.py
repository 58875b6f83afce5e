"""A server for the Contextful read contract."""

__version__ = "0.1.0"
CONTRACT_VERSION = "0.23.0"
