"""The erasure frontier: the signed record of what has been erased, and how it moves."""
