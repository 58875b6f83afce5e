"""Proof that each test can fail: break the reference on purpose, and watch the test notice."""
