"""Writes to the store: landing runs, folding them into snapshots, and collecting old files."""
