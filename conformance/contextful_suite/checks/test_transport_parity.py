"""The two transports give one caller the same outcome, so each other check need run on only one."""

from contextful_suite import Answer, Probe, advisory, requirement
from contextful_suite.harness.errors import Blocked, LeftOut, TargetBroke

CELLS = "SELECT 1 AS n, 9007199254740993 AS big, 0.5 AS half, NULL AS nothing, 'é\n\"𝄞' AS text"
READS = [
    Probe("context.query", {"sql": CELLS}),
    Probe("context.query", {"sql": "SELECT id, title FROM documents ORDER BY id"}),
    Probe("context.query", {"sql": "SELECT id FROM documents ORDER BY id", "limit": 1}),
    Probe("context.query", {"sql": "SELECT id FROM documents WHERE false"}),
]
OTHER_CALLS = [
    Probe("context.describe", {}),
    Probe("context.describe", {"table": "documents"}),
    Probe("context.query", {"sql": "SELECT * FROM payroll"}, refused=True),
    Probe("context.query", {"sql": "DELETE FROM documents"}, refused=True),
    Probe("context.query", {"sql": "SELEC"}, refused=True),
    Probe("context.query", {}, refused=True),
    Probe("no.such_tool", {}, refused=True),
]
LATER = "2030-01-01"
TIME_CALLS = [
    Probe("context.query", {"sql": "SELECT id FROM documents ORDER BY id", "as_of": LATER}),
    Probe("context.query", {"sql": "SELECT id FROM documents", "as_of": "2000-01-01"}),
    Probe("context.query", {"sql": "SELECT * FROM documents", "valid_as_of": LATER}, refused=True),
    Probe("context.describe", {"table": "documents", "available_as_of": LATER}, refused=True),
    Probe("context.reference", {"table": "documents", "run": "r1", "seq": 0}),
    Probe("context.subscribe", {"tables": ["documents"]}),
    Probe("context.subscribe", {"tables": ["payroll"]}, refused=True),
]
RETRIEVALS = [
    Probe("corpus.retrieve", {"query": ""}),
    Probe("corpus.retrieve", {"query": "在庫 report", "min_score": 0, "limit": 1}),
    Probe("corpus.retrieve", {"query": "", "tables": ["payroll"]}, refused=True),
    Probe("corpus.retrieve", {"query": "", "filter": {"id": []}}, refused=True),
]


def outcomes(caller, probes):
    replies = [probe.ask(caller) for probe in probes]
    return [
        reply.payload if isinstance(reply, Answer) else (reply.form, reply.identifier, reply.code)
        for reply in replies
    ]


@requirement("read.register.network-transport")
def test_http_answers_and_refuses_as_stdio_does(analyst):
    stdio, http = analyst.over("stdio"), analyst.over("http")

    assert outcomes(http, READS + OTHER_CALLS) == outcomes(stdio, READS + OTHER_CALLS)
    assert http.tools() == stdio.tools()


# The second requirement leaves these checks out for a target that does not claim the time profile.
@requirement("read.register.network-transport", "read.subscribe.tool-poll")
def test_http_cites_polls_and_bounds_as_stdio_does(analyst):
    stdio, http = analyst.over("stdio"), analyst.over("http")

    assert outcomes(http, TIME_CALLS) == outcomes(stdio, TIME_CALLS)


@requirement("read.register.network-transport", "read.retrieve.ranked-call")
def test_http_retrieves_as_stdio_does(analyst):
    stdio, http = analyst.over("stdio"), analyst.over("http")

    assert outcomes(http, RETRIEVALS) == outcomes(stdio, RETRIEVALS)
    assert RETRIEVALS[0].ask(http).rows


@requirement("read.register.network-transport", "read.lineage.call")
@advisory("this project")
def test_http_shows_the_lineage_that_stdio_does(analyst):
    lineage = [Probe("context.lineage", {})]

    assert outcomes(analyst.over("http"), lineage) == outcomes(analyst.over("stdio"), lineage)


@requirement("read.respond.one-projection")
def test_both_transports_carry_the_same_projection(analyst):
    stdio = analyst.over("stdio")
    try:
        http = analyst.over("http")
        http.result("ping")
    except (AssertionError, Blocked, TargetBroke) as error:
        if analyst.transport == "http":
            raise
        # That fails the http profile. It says nothing of the projection, which belongs to sql.
        raise LeftOut(f"the target's listener does not work: {error}") from None

    assert outcomes(http, READS) == outcomes(stdio, READS)
