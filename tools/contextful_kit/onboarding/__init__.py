"""`contextful-kit init` and `doctor`: from nothing to a driver that works."""
