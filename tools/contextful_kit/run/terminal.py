"""A run as people read it: progress on stderr, then failures and a summary on stdout."""

import shlex
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator

from contextful_suite.harness.outcomes import Kind, Outcome, format_block
from contextful_suite.harness.settings import Settings

from contextful_kit.problems import counted, printable
from contextful_kit.run.gate import Gate
from contextful_kit.run.verdicts import NO_VERDICT, Judgement, Verdict

MOST_BLOCKS = 12
MOST_NAMES = 8
CHECKS_TO_A_LOG_LINE = 100


class ProgressDisplay:
    """One line that is redrawn on a terminal; in a log, a line for every hundredth check."""

    def __init__(self) -> None:
        self._stream = sys.stderr
        self._done = self._failed = 0

    def __call__(self, outcome: Outcome, file: int, files: int) -> None:
        self._done += 1
        self._failed += outcome.kind.is_failure
        line = f"file {file}/{files}: {counted(self._done, 'check')}, {self._failed} not passing"
        if self._stream.isatty():
            print(f"\r{line}\x1b[K", end="", file=self._stream, flush=True)
        elif self._done % CHECKS_TO_A_LOG_LINE == 1:
            print(line, file=self._stream, flush=True)

    def clear(self) -> None:
        if self._stream.isatty():
            print("\r\x1b[K", end="", file=self._stream, flush=True)


def rerun_command(settings: Settings, requirement_id: str) -> str:
    usual = Settings()
    words = ["contextful-kit", "run"]
    for option in ("binary", "target", "url", "seed", "patience", "transport"):
        if (value := getattr(settings, option)) != getattr(usual, option):
            words += [f"--{option}", str(value)]
    words += [f"--{switch}" for switch in ("strict", "thorough") if getattr(settings, switch)]
    return shlex.join([*words, "--only", requirement_id])


def render(gate: Gate, settings: Settings) -> str:
    return printable("\n".join(["\n\n".join(_paragraphs(gate, settings)), *gate.remarks()]))


def _paragraphs(gate: Gate, settings: Settings) -> Iterator[str]:
    ruling = gate.ruling
    yield from _failures(gate, settings)
    advisory = [each for each in ruling.judgements if each.verdict is Verdict.ADVISORY]
    if advisory and not ruling.strict:
        yield f"Advisory, and explained by --strict: {_names(advisory)}"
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


def _failures(gate: Gate, settings: Settings) -> Iterator[str]:
    # One failed set-up, or one check with several requirements, is told once.
    groups: dict[str, list[Judgement]] = defaultdict(list)
    for judgement in filter(gate.unexpected, gate.ruling.judgements):
        first = judgement.failures[0]
        groups[first.evidence.cause if first.kind is Kind.BLOCKED else first.test].append(judgement)
    ordered = list(groups.values())
    for first_judgement, *others in ordered[:MOST_BLOCKS]:
        yield _block(first_judgement, others, settings)
    if untold := [judgement for group in ordered[MOST_BLOCKS:] for judgement in group]:
        yield f"Also failing, with details in the report: {_names(untold)}"


def _block(judgement: Judgement, others: list[Judgement], settings: Settings) -> str:
    requirement = judgement.requirement
    first, *further = judgement.failures
    fields = [
        ("clause", requirement.statement),
        (
            "source",
            requirement.source + (f"; advisory: {first.advisory}" if first.advisory else ""),
        ),
        ("test", first.test + (f" (and {len(further)} more)" if further else "")),
        *first.evidence.fields(),
        *([("likewise", _names(others))] if others else []),
        ("rerun", rerun_command(settings, requirement.id)),
    ]
    return format_block(f"{judgement.verdict.upper()} {requirement.id}", fields)


def _names(judgements: list[Judgement]) -> str:
    names = ", ".join(judgement.requirement.id for judgement in judgements[:MOST_NAMES])
    left_out = len(judgements) - MOST_NAMES
    return f"{names} and {left_out} more" if left_out > 0 else names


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
