"""Ranked retrieval: candidates from each table, and their order."""
