"""Time the reference beside a peer and bare DuckDB, checking every answer. Prints Markdown."""

import argparse
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

import duckdb

# Run as a script, this file has its own folder on the path in place of the package's parent.
sys.path.pop(0)
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import BenchmarkError
from benchmarks.contenders import PEER_PACKAGE
from benchmarks.groups import (
    chinook,
    http,
    memory,
    quality,
    queries,
    replicas,
    restricted,
    retrieval,
    soak,
    sweep,
    tpch,
    upkeep,
    vintages,
)
from benchmarks.programs import BUILD
from benchmarks.settings import Settings

GROUPS = {
    "queries": queries.run,
    "restricted": restricted.run,
    "http": http.run,
    "tpch": tpch.run,
    "upkeep": upkeep.run,
    "sweep": sweep.run,
    "retrieval": retrieval.run,
    "quality": quality.run,
    "memory": memory.run,
    "chinook": chinook.run,
    "vintages": vintages.run,
    "soak": soak.run,
    "replicas": replicas.run,
}


def main() -> int:
    groups, settings = _read_command_line()
    print(_conditions(), flush=True)
    BUILD.mkdir(parents=True, exist_ok=True)
    status = 0
    for group in groups:
        try:
            with tempfile.TemporaryDirectory(prefix=f"{group}-", dir=BUILD) as folder:
                print("\n" + GROUPS[group](settings, Path(folder)), flush=True)
        except (BenchmarkError, OSError, duckdb.Error) as error:
            print(f"{group} failed: {error}", file=sys.stderr)
            status = 1
    return status


def _read_command_line() -> tuple[list[str], Settings]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups",
        nargs="*",
        metavar="GROUP",
        help=f"any of {', '.join(GROUPS)} (default: all whose data is at hand)",
    )
    parser.add_argument("--rounds", type=int, default=200, help="for quick work (default: 200)")
    parser.add_argument("--scale", type=float, default=0.1, help="of TPC-H (default: 0.1)")
    parser.add_argument("--chinook", type=Path, metavar="FOLDER", help="Chinook's CSV files")
    parser.add_argument("--vintages", type=Path, metavar="FOLDER", help="holds vintages.csv")
    parser.add_argument(
        "--documents", type=int, default=50_000, metavar="N", help="to search (default: 50000)"
    )
    parser.add_argument(
        "--quality",
        type=Path,
        action="append",
        metavar="FOLDER",
        help="a judged collection; repeats",
    )
    parser.add_argument("--soak", type=float, metavar="MINUTES", help="of `soak` (default: 20)")
    parser.add_argument(
        "--rows", type=int, default=1_000_000, metavar="N", help="of the largest table"
    )
    parser.set_defaults(replicas=shutil.which("nginx"))
    options = parser.parse_args()
    if options.rows < 600_000:
        parser.error("--rows must be 600000 or more, or a tenant has too few")
    if options.documents < 20_000:
        parser.error("--documents must be 20000 or more, or the narrowest filter finds nothing")
    if unknown := [group for group in options.groups if group not in GROUPS]:
        parser.error(f"there is no group {unknown[0]!r}; choose from {', '.join(GROUPS)}")
    if not (0 < options.rounds <= 100_000 and options.scale > 0):
        parser.error("--rounds must be from 1 to 100000, and --scale above 0")
    at_hand = [group for group in GROUPS if getattr(options, group, True)]
    return options.groups or at_hand, Settings(
        options.rounds,
        options.scale,
        options.chinook,
        options.vintages,
        options.documents,
        tuple(options.quality or ()),
        options.soak or 20,
        options.rows,
    )


def _conditions() -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load average"
        f" {os.getloadavg()[0]:.1f} at the start. Python {platform.python_version()},"
        f" DuckDB {duckdb.__version__}. The peer is `{PEER_PACKAGE}`."
    )


if __name__ == "__main__":
    sys.exit(main())
