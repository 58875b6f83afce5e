"""Twin worlds: whatever a caller asks, what it may not see makes no difference to the outcome."""

from dataclasses import replace

import pytest

from contextful_suite import (
    Answer,
    Probe,
    advisory,
    duckdb_dialect,
    needs,
    requirement,
    shared_twins,
    unordered,
)
from contextful_suite.harness.shapes import listed_files

twins = shared_twins("twins")

PLAIN = [["1", "1", "1"], ["2", "2", "2"]]
# For each way of hiding: the table, who reads it, and the id, word and number that it shows.
RESTRICTED = {
    "tenant": ("orders", "outsider", PLAIN),
    "tenant after a fold": ("folded", "neighbour", PLAIN),
    "row policy": ("tickets", "outsider", PLAIN),
    "masks": ("staff", "outsider", [["1", "1", None], ["2", "2", None]]),
    "column zone": ("patients", "outsider", [["1", None, None], ["2", None, None]]),
    "table zone": ("internal", "outsider", []),
}
each_restriction = pytest.mark.parametrize(
    ("table", "caller", "visible"), RESTRICTED.values(), ids=RESTRICTED
)


def query(sql, *, refused=False, **arguments):
    return Probe("context.query", {"sql": sql, **arguments}, refused)


def previewed_path(table):
    """A file of the table that previews: one with rows, if there is any."""

    def choose(caller):
        paths = listed_files(caller.call("context.files"), table)
        previews = {path: caller.attempt("context.file", path=path) for path in sorted(paths)}
        answered = [path for path, preview in previews.items() if isinstance(preview, Answer)]
        return max(answered, key=lambda path: len(previews[path].rows))

    return choose


def listed_tables(files):
    if "table" in files.columns:
        return sorted(set(files.column("table")))
    return sorted({min((c for c in row if isinstance(c, str)), key=len) for row in files.rows})


def content_probes(table):
    """Every way to read a table's id, word and number. A tool that returns rows joins here."""
    probes = [
        query(f"SELECT * FROM {table}"),
        Probe("context.execute_query", {"id": f"all_{table}"}),
        Probe(f"all_{table}", {}),
    ]
    if table != "folded":  # A snapshot's parts have no preview.
        probes.append(Probe("context.file", {"path": previewed_path(table)}))
    return probes


def derived_probes(table):
    """Every call whose outcome is computed from a table. Any other tool joins here."""
    return [
        Probe("context.describe", {"table": table}),
        Probe("context.describe", {}),
        Probe("context.files", {}, view=listed_tables),
        query(f"SELECT count(*), count(word), min(word), max(word), max(number) FROM {table}"),
        query(f"SELECT word, count(*) FROM {table} GROUP BY word"),
        query(f"SELECT id FROM {table} WHERE word = '5' OR number > 6"),
        query(f"SELECT id, row_number() OVER (ORDER BY number, word, id) FROM {table}"),
        query(f"SELECT a.id, b.id FROM {table} a JOIN {table} b ON a.number < b.number"),
        query(f"SELECT id FROM {table} ORDER BY id DESC", limit=2),
        query(f"SELECT id FROM {table} ORDER BY id DESC", limit=1, internals=True),
        query(f"SELECT wor FROM {table}", refused=True),
    ]


@requirement("authority.compose.complete-mediation")
@each_restriction
def test_every_tool_shows_the_same_rows_and_cells_in_both_twins(twins, table, caller, visible):
    reader = twins.worlds[1].caller(caller)

    for probe in content_probes(table):
        records = probe.ask(reader).records

        assert [[row["id"], row["word"], row["number"]] for row in records] == unordered(visible)


@requirement("authority.compose.complete-mediation")
@pytest.mark.parametrize(("table", "caller"), [each[:2] for each in RESTRICTED.values()])
def test_no_tool_tells_the_twins_apart(twins, table, caller):
    twins.agree(caller, content_probes(table) + derived_probes(table))


def time_probes(table):
    """The calls of the time profile, which a target may lack though it claims restriction."""
    reads = content_probes(table) + derived_probes(table)[:1]
    # Row 2 of the first run is hidden or absent, and only the second twin has a second run.
    cited = [("r1", 0), ("r1", 2), ("r1", 999), ("r2", 0)]
    return [
        *(replace(read, arguments={**read.arguments, "as_of": "2030-01-01"}) for read in reads),
        *(Probe("context.reference", {"table": table, "run": r, "seq": n}) for r, n in cited),
    ]


@requirement("authority.compose.complete-mediation", "store.bound-time.beneath-enforcement")
@pytest.mark.parametrize(("table", "caller"), [each[:2] for each in RESTRICTED.values()])
def test_no_bound_or_citation_tells_the_twins_apart(twins, table, caller):
    twins.agree(caller, time_probes(table))


def retrieval_probes(table, hidden_text):
    """The calls of the retrieval profile: a browse, and searches for what either twin hides."""
    questions = [
        {"query": ""},
        {"query": "", "limit": 1},
        {"query": hidden_text},
        {"query": hidden_text, "min_score": 0},
        {"query": "", "filter": {"word": ["5", hidden_text]}},
        {"query": "", "filter": {"number": 5}},
    ]
    return [Probe("corpus.retrieve", {"prefix": table, **question}) for question in questions]


@requirement("authority.compose.complete-mediation", "authority.compose.vector-arm")
@each_restriction
def test_no_ranked_read_tells_the_twins_apart(twins, table, caller, visible):
    probes = retrieval_probes(table, twins.worlds[1].values["hidden_text"])

    twins.agree(caller, probes)

    rows = probes[0].ask(twins.worlds[1].caller(caller)).column("_row")
    assert [[row["id"], row["word"], row["number"]] for row in rows] == unordered(visible)


@requirement("authority.compose.complete-mediation", "read.lineage.withheld-count")
@advisory("this project")
def test_lineage_tells_the_twins_apart_by_its_count_alone(twins):
    twins.agree("outsider", [Probe("context.lineage", {}, discloses=("withheld",))])


@requirement("authority.compose.complete-mediation", "read.subscribe.no-content")
@pytest.mark.parametrize("table", ["staff", "patients"])
def test_a_notification_tells_nothing_of_hidden_cells(twins, table):
    # That a run committed is disclosed, so these are the tables with the same runs in both twins.
    twins.agree("outsider", [Probe("context.subscribe", {"tables": [table]})])


@requirement("authority.refuse.ungranted-table", "read.subscribe.ungranted-table")
@pytest.mark.parametrize("table", ["payroll", "ordered"])
def test_an_ungranted_table_is_cited_and_watched_as_where_it_does_not_exist(twins, table):
    twins.agree(
        "outsider",
        [
            Probe("context.reference", {"table": table, "run": "r1", "seq": 0}, refused=True),
            Probe("context.subscribe", {"tables": [table]}, refused=True),
            Probe("context.subscribe", {"tables": [table], "after": {table: "r9/x"}}, refused=True),
        ],
    )


@requirement("authority.compose.complete-mediation")
def test_the_twins_differ_for_a_caller_who_may_see_more(twins):
    for table in ("orders", "folded", "tickets", "patients", "internal", "payroll"):
        first, second = (
            world.caller("insider").query(f"SELECT DISTINCT word FROM {table}").column("word")
            for world in twins.worlds
        )

        assert set(first) - set(second) == {"5"}
        assert set(second) - set(first) == {twins.worlds[1].values["hidden_text"]}


@requirement("authority.mask.aggregates")
def test_sorting_and_summing_tell_nothing_finer_than_a_bucket(twins):
    twins.agree(
        "outsider",
        [
            query("SELECT id, row_number() OVER (ORDER BY salary, id) FROM staff"),
            query("SELECT min(salary), max(salary), sum(CAST(salary AS INTEGER)) FROM staff"),
        ],
    )


@requirement("authority.refuse.ungranted-table")
@pytest.mark.parametrize("table", ["payroll", "ordered", "ORDERED", "ordered__requests", "ordere"])
@needs("policy")
def test_an_ungranted_table_is_refused_as_where_it_does_not_exist(twins, table):
    path = f"tables/{table}/data/runs/r1/node-a/part-00000.parquet"

    twins.agree(
        "outsider",
        [
            query(f"SELECT * FROM {table}", refused=True),
            query(f"SELECT missing FROM {table}", refused=True),
            query(f"SELECT id FROM orders WHERE id IN (SELECT id FROM {table})", refused=True),
            Probe("context.describe", {"table": table}, refused=True),
            Probe("context.file", {"path": path}, refused=True),
            Probe("context.describe", {}),
        ],
    )


@requirement("authority.refuse.not-empty")
def test_another_tenant_is_refused_alike_with_rows_and_without(twins):
    statements = [f"SELECT id FROM orders WHERE tenant = '{name}'" for name in ("south", "west")]

    twins.agree("outsider", [query(sql, refused=True) for sql in statements])


# Each gives a number for all that is visible, and fails on what the second twin hides.
FALLIBLE = [
    "CAST(word AS INTEGER)",
    "CAST(number AS TINYINT)",
    "CAST(number AS UINTEGER)",
    "CASE WHEN length(word) > 3 THEN error(word) ELSE 1 END",
    "(number * 1000000000000000) % 7",
    "length(chr(CAST(number AS INTEGER)))",
    "year(strptime('200' || word, '%Y'))",
    "json_array_length('[' || word || ']')",
]
PLACES = [
    "SELECT {0} AS value FROM {1}",
    "SELECT id FROM {1} WHERE {0} >= 0",
    "SELECT id FROM {1} WHERE id > 0 AND ({0} = 1 OR {0} IS NULL)",
    "SELECT id FROM {1} JOIN (VALUES (1), (2)) AS probe(n) ON {0} = n",
    "SELECT n FROM (VALUES (1), (2)) AS probe(n) WHERE EXISTS (FROM {1} WHERE {0} = n)",
    "SELECT id FROM {1} ORDER BY {0} DESC, id LIMIT 1",
    "SELECT max({0}) AS most, count(*) FILTER ({0} > 0) AS positive FROM {1}",
    "SELECT word FROM {1} GROUP BY word, number HAVING {0} >= 0",
]


@requirement("read.guard.errors-quote-no-hidden-value")
@duckdb_dialect
@pytest.mark.parametrize(("table", "caller"), [each[:2] for each in RESTRICTED.values()])
def test_an_expression_never_fails_on_what_is_hidden(twins, table, caller):
    # Only the second twin hides anything to fail on, so the answer itself is the evidence.
    reader = twins.worlds[1].caller(caller)

    for place in PLACES:
        for expression in FALLIBLE:
            reader.query(place.format(expression, table))


@requirement("read.guard.errors-quote-no-hidden-value")
@duckdb_dialect
def test_an_expression_that_probes_a_hidden_value_fails_for_a_caller_who_sees_it(twins):
    harmless, poisoned = (world.caller("insider") for world in twins.worlds)

    for expression in FALLIBLE:
        sql = f"SELECT sum({expression}) FROM orders"

        harmless.query(sql)
        poisoned.refusal(sql)


@requirement("read.guard.errors-quote-no-hidden-value")
@duckdb_dialect
@pytest.mark.parametrize(("table", "caller"), [each[:2] for each in RESTRICTED.values()])
def test_an_error_quotes_only_what_is_visible(twins, table, caller):
    everything = "coalesce(string_agg(concat(word, '/', number), ',' ORDER BY id), '')"
    statements = [
        f"SELECT error('saw ' || {everything}) FROM {table}",
        f"SELECT CAST('saw ' || {everything} AS INTEGER) FROM {table}",
        f"SELECT error(coalesce(max(concat('saw ', word)), 'nothing')) FROM {table}",
    ]

    twins.agree(caller, [query(sql, refused=True) for sql in statements])
