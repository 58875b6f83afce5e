"""Credentials: who is calling, and what they were granted.

`credential` and `grant` are plain values that the rest of the server reads. They do not
import the Biscuit library.
"""
