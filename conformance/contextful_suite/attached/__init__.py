"""The checks that `run --url` makes of a running deployment."""
