"""A verb that can do without a slow library does not load it."""

import subprocess
import sys

LIST_MODULES = """
import sys
from contextful_ref.cli import build_parser
for verb in sys.argv[1:]:
    build_parser(verb)
print(*sys.modules)
"""


def loaded_by(*verbs):
    modules = subprocess.check_output([sys.executable, "-c", LIST_MODULES, *verbs], text=True)
    return set(modules.split()) & {"duckdb", "nacl", "numpy", "uvicorn"}


def test_verbs_that_may_run_no_sql_start_without_the_slow_libraries():
    assert loaded_by("audit", "build", "context", "init", "pipeline", "token") == set()


def test_the_stdio_server_starts_with_the_sql_engine_alone():
    assert loaded_by("mcp") == {"duckdb"}
