"""The two transports give one caller the same outcome, so each other check need run on only one."""

from contextful_suite import Answer, Probe, requirement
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
