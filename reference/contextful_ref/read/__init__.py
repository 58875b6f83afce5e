"""Guarded reads: from a statement and a credential to one projection."""
