"""A backtest: one statement at each of 100 past dates, over a million releases."""

import json
from datetime import date, timedelta
from pathlib import Path

import duckdb

from benchmarks import contenders
from benchmarks.answers import Answer
from benchmarks.contenders import Ask, Timed
from benchmarks.markdown import table
from benchmarks.project import Project
from benchmarks.settings import Settings
from benchmarks.stdio import StdioClient, launch
from benchmarks.timing import race, settle

DATES = 100
DECLARATION = """\
valid_time = { from = "period" }
available_time = { column = "published" }
content_hash_column = "value"
"""

# Series of 100 months, each figure released four times.
_RELEASES = """
SELECT 'series-' || s AS series,
       TIMESTAMPTZ '2010-01-01 00:00:00Z' + to_months(p::INTEGER) AS period,
       period + to_days((35 + 90 * v + s % 20)::INTEGER) AS published,
       (hash(s, p) % 100000)::BIGINT * 10 + v AS value
FROM range({series}) a(s), range(100) b(p), range(4) c(v)
"""
_KNOWN = """(
SELECT series, period, arg_max(value, published) AS value FROM releases
WHERE published <= TIMESTAMPTZ '{at}' GROUP BY series, period)"""
_WORK = {
    "Every figure, aggregated by period": (
        "SELECT period, count(*) AS n, sum(value) AS total FROM {releases} GROUP BY 1 ORDER BY 1"
    ),
    "One series": "SELECT period, value FROM {releases} WHERE series = 'series-77' ORDER BY 1",
}


def run(settings: Settings, folder: Path) -> str:
    rows = folder / "releases.parquet"
    with duckdb.connect() as engine:
        releases = _RELEASES.format(series=settings.rows // 400)
        engine.execute("SET TimeZone = 'UTC'").sql(releases).write_parquet(str(rows))
    project = Project(folder / "project")
    project.add_table(rows, primary_key=["series"], declaration=DECLARATION)
    bare = contenders.bare(folder, [rows])
    instants = [f"{date(2010, 3, 1) + timedelta(30 * n)}T00:00:00Z" for n in range(DATES)]

    lines = []
    with launch(project.stdio_server()) as pipe, bare.session() as by_hand:
        client = StdioClient(pipe)
        for work, sql in _WORK.items():
            seconds: dict[str, list[float]] = {"reference": [], bare.name: []}

            def bounded(at: str, sql: str = sql) -> Timed:
                arguments = {"sql": sql.format(releases="releases"), "available_as_of": at}
                elapsed, result = client.call("context.query", arguments)
                return elapsed, Answer.from_json(json.loads(result["content"][0]["text"]))

            def written(at: str, sql: str = sql) -> Timed:
                return by_hand(sql.format(releases=_KNOWN.format(at=at)))

            askers = {"reference": bounded, bare.name: written}
            settle(askers, instants[:3])
            race(
                {n: _noting(ask, seconds[n]) for n, ask in askers.items()},
                instants,
                judge=bare.name,
                warm=0,
            )
            ours, theirs = (sum(each) * 1000 for each in seconds.values())
            lines.append([work, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}"])
    header = ["Work", "reference, ms", "bare DuckDB, ms", "reference ÷ bare DuckDB"]
    return (
        f"### A sweep over {DATES} past dates\n\n"
        f"A vintage table of {settings.rows:,} releases; the time for all the dates together.\n\n"
        + table(header, lines)
    )


def _noting(ask: Ask, seconds: list[float]) -> Ask:
    def noted(at: str) -> Timed:
        timed = ask(at)
        seconds.append(timed[0])
        return timed

    return noted
