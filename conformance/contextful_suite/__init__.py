"""The black-box suite."""
