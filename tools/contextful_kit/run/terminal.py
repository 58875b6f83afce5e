"""A run as people read it: progress on stderr, then failures and a summary on stdout."""

import sys
from collections import Counter
from collections.abc import Iterator

from contextful_suite.harness.outcomes import Outcome, format_block
from contextful_suite.harness.settings import Settings

from contextful_kit.problems import counted, printable
from contextful_kit.run.failures import failure_blocks, names
from contextful_kit.run.gate import Gate
from contextful_kit.run.verdicts import NO_VERDICT, Verdict

CHECKS_TO_A_LOG_LINE = 100


class ProgressDisplay:
    """One line that is redrawn on a terminal; in a log, a line for every hundredth check."""

    def __init__(self) -> None:
        self._stream = sys.stderr
        self._done = self._failed = 0

    def __call__(self, outcome: Outcome, cases: int) -> None:
        self._done += 1
        self._failed += outcome.kind.is_failure
        line = f"{self._done} of {counted(cases, 'check')}, {self._failed} not passing"
        if self._stream.isatty():
            print(f"\r{line}\x1b[K", end="", file=self._stream, flush=True)
        elif self._done % CHECKS_TO_A_LOG_LINE == 1:
            print(line, file=self._stream, flush=True)

    def clear(self) -> None:
        if self._stream.isatty():
            print("\r\x1b[K", end="", file=self._stream, flush=True)


def render(gate: Gate, settings: Settings) -> str:
    return printable("\n".join(["\n\n".join(_paragraphs(gate, settings)), *gate.remarks()]))


def _paragraphs(gate: Gate, settings: Settings) -> Iterator[str]:
    ruling = gate.ruling
    yield from failure_blocks(gate, settings)
    advisory = [each for each in ruling.judgements if each.verdict is Verdict.ADVISORY]
    if advisory and not ruling.strict:
        yield f"Advisory, and explained by --strict: {names(advisory)}"
    if faults := ruling.kit_faults:
        yield format_block(f"KIT FAULT (1 of {len(faults)})", [("cause", faults[0])])
    if ruling.results.diagnosis:
        title = "STOPPED: the target cannot be judged"
        yield format_block(title, ruling.results.diagnosis.fields())
    if any(each.verdict is Verdict.PASS or each.failures for each in ruling.judgements):
        yield "\n".join(
            f"{profile:<10} {standing:<17} {tally(counts)}"
            for profile, (standing, counts) in gate.profiles().items()
        )
    yield conclusion(gate)


def tally(counts: Counter[Verdict]) -> str:
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])


def conclusion(gate: Gate) -> str:
    ruling = gate.ruling
    if ruling.exit_code == NO_VERDICT:
        if ruling.kit_faults:
            return "No verdict: the fault is the kit's, not the target's."
        if ruling.results.diagnosis:
            return "No verdict: the target never started."
        return "No verdict: no check ran. Those chosen have no test, or are slow or not claimed."
    failing = [each for each in ruling.judgements if gate.unexpected(each)]
    if failing or ruling.results.diagnosis:
        return f"Does not conform: {counted(len(failing), 'requirement')} failed or blocked."
    whole = f"Conforms: {', '.join(gate.conforming())}." if gate.conforming() else ""
    unjudged = counted(len(ruling.gaps), "requirement")
    rest = (
        f"Partial: nothing unexpected failed, and {unjudged} went unjudged." if ruling.gaps else ""
    )
    return f"{whole} {rest}".strip()
