"""The 22 TPC-H queries: each must pass the guard and equal bare DuckDB, and each is timed."""

from pathlib import Path

from benchmarks import BenchmarkError, contenders
from benchmarks.markdown import timing_table
from benchmarks.programs import SCRIPTS, Command, progress, virtualenv
from benchmarks.project import Project
from benchmarks.settings import Settings
from benchmarks.timing import Medians, race, sessions, settle

QUERIES = 22
WARM_ROUNDS = 3
# At scale 1 this query has more rows than either server gives in one answer.
_LONGEST_ANSWER = 16

# The extension must match DuckDB's version exactly, and has no wheel for the version that we use.
_GENERATOR = ("duckdb==1.5.5", "duckdb-extension-tpch==1.5.5")


def run(settings: Settings, folder: Path) -> str:
    python = virtualenv("tpch", *_GENERATOR) / "python"
    Command([python, SCRIPTS / "generate_tpch.py", folder, str(settings.scale)]).output()
    tables = sorted(folder.glob("*.parquet"))
    project = Project(folder / "project")
    for table in tables:
        project.add_table(table)
    bare = contenders.bare(folder, tables)
    field = (contenders.reference(project), contenders.peer(folder, tables), bare)

    medians: dict[str, Medians] = {}
    faults = []
    with sessions(field) as askers:
        settle(askers, [f"SELECT count(*) AS n FROM {each.stem}" for each in tables] * WARM_ROUNDS)
        for number in range(1, QUERIES + 1):
            progress(f"timing Q{number}")
            sql = (folder / f"q{number:02}.sql").read_text(encoding="utf-8")
            if number == _LONGEST_ANSWER:
                sql = f"{sql.strip().removesuffix(';')} LIMIT 10000"
            rounds = [sql] * (WARM_ROUNDS + settings.slow_rounds)
            try:
                medians[f"Q{number}"] = race(askers, rounds, judge=bare.name, warm=WARM_ROUNDS)
            except BenchmarkError as fault:
                faults.append(f"Q{number}: {fault}")
    if faults:
        raise BenchmarkError("\n\n".join([*faults, f"{len(faults)} of {QUERIES} queries failed"]))

    total = {each.name: sum(query[each.name] for query in medians.values()) for each in field}
    return (
        f"### Derived from TPC-H, scale {settings.scale:g}\n\n"
        f"All {len(medians)} queries passed the guard and returned bare DuckDB's answer."
        f" Medians of {settings.slow_rounds} rounds.\n\n" + timing_table(medians | {"Sum": total})
    )
