"""The audit chain: one hash-linked entry for each read, shared by every process of a project."""
