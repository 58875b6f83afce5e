"""Programs that need nothing but DuckDB, so that any of the virtualenvs can run them."""
