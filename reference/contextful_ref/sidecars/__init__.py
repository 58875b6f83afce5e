"""The indexes that a fold builds beside a snapshot. They know rows only by their ids."""
