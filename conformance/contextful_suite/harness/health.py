"""Tells a target that cannot be judged from one that merely fails checks."""

import json
from contextlib import suppress

from contextful_suite.harness.blame import classify, gather_evidence
from contextful_suite.harness.client import GREETING, Client
from contextful_suite.harness.errors import Blocked, TargetBroke, WrongAnswer
from contextful_suite.harness.outcomes import Evidence, Kind, Outcome
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.transcript import Transcript
from contextful_suite.harness.world import Worlds

MOST_BREAKS_IN_A_ROW = 10


def probe(stage: Stage) -> Evidence | None:
    """Build the smallest world and read it. Any well-framed reply will do, even a wrong one."""
    transcript = stage.host.transcript
    transcript.exchanges.clear()
    try:
        with suppress(WrongAnswer):
            reader = stage.deployment.admitted_caller() if stage.deployment else _reader(stage)
            if stage.transport == "http":
                with suppress(TargetBroke):
                    reader.request("initialize", GREETING)
            stage.identity = _identity(transcript)
    except (Blocked, TargetBroke) as error:
        return gather_evidence(error, classify(error, target_was_asked=True), transcript)
    finally:
        stage.end_check()
        transcript.exchanges.clear()
    return None


def _reader(stage: Stage) -> Client:
    reader = Worlds(stage).own("probe").caller("reader")
    reader.attempt("context.query", sql="SELECT id FROM probe")
    return reader


def _identity(transcript: Transcript) -> str | None:
    for exchange in transcript.exchanges:
        with suppress(LookupError, TypeError, ValueError, RecursionError):
            body = exchange.received[exchange.received.index("{") :]
            named = json.loads(body)["result"]["serverInfo"]
            return transcript.present(f"{named['name']} {named['version']}", 200)
    return None


class CircuitBreaker:
    """Ends a run whose target has stopped working, before every later check says so again."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._breaks_in_a_row = 0
        self._probed_causes: set[str] = set()

    def diagnose(self, outcome: Outcome) -> Evidence | None:
        if outcome.kind is Kind.TARGET_BROKE:
            # A broken listener must not cost the target its verdicts on stdio.
            self._breaks_in_a_row += not self._stage.check_left_its_transport
            if self._breaks_in_a_row >= MOST_BREAKS_IN_A_ROW:
                return Evidence(cause=f"the target broke in {MOST_BREAKS_IN_A_ROW} checks in a row")
            return probe(self._stage)
        if outcome.kind in (Kind.PASSED, Kind.WRONG_ANSWER):
            self._breaks_in_a_row = 0
        if outcome.kind is Kind.BLOCKED and outcome.evidence.cause not in self._probed_causes:
            self._probed_causes.add(outcome.evidence.cause)
            return probe(self._stage)
        return None
