"""Credentials: who is calling, and what they were granted.

`credential` and `grant` are plain values that the rest of the server reads. Only `keys`,
`issuance` and `verification` import the Biscuit library.
"""
