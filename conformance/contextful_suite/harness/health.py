"""Tells a target that cannot be judged from one that merely fails checks."""

from contextlib import suppress

from contextful_suite.harness.blame import classify, gather_evidence
from contextful_suite.harness.errors import Blocked, TargetBroke, WrongAnswer
from contextful_suite.harness.outcomes import Evidence, Kind, Outcome
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.world import Worlds

MOST_BREAKS_IN_A_ROW = 10


def probe(stage: Stage) -> Evidence | None:
    """Build the smallest world and read it. Any well-framed reply will do, even a wrong one."""
    transcript = stage.host.transcript
    transcript.exchanges.clear()
    try:
        with suppress(WrongAnswer):
            reader = Worlds(stage).own("probe").caller("reader")
            reader.attempt("context.query", sql="SELECT id FROM probe")
    except (Blocked, TargetBroke) as error:
        return gather_evidence(error, classify(error, target_was_asked=True), transcript)
    finally:
        stage.end_check()
        transcript.exchanges.clear()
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
