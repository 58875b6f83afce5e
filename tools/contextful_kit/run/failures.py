"""A run's failures as the terminal tells them: a block for each cause, and no payload twice."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from contextful_suite.harness.outcomes import WORTH_A_REFERENCE, Kind, Outcome, format_block
from contextful_suite.harness.payloads import unframed
from contextful_suite.harness.settings import Settings
from contextful_suite.harness.transcript import shortened

from contextful_kit.problems import counted
from contextful_kit.run.causes import Group, grouped
from contextful_kit.run.gate import Gate
from contextful_kit.run.verdicts import Judgement

MOST_BLOCKS = 12
MOST_NAMES = 8
SHOWN_IN_BRIEF = 300
_PAYLOADS = ("sent", "answer", "expected", "received", "stderr", "process")
_REQUEST_ID = re.compile(r'"id": ?\d+')


def rerun_command(settings: Settings, requirement_id: str) -> str:
    alone = replace(settings, only=(), quick=False, shuffle=False)
    options = (word for option in alone.arguments("kit") for word in option)
    return shlex.join(["contextful-kit", "run", *options, "--only", requirement_id])


def failure_blocks(gate: Gate, settings: Settings) -> Iterator[str]:
    groups = list(grouped((each, gate.unexpected(each)) for each in gate.ruling.judgements))
    printed: dict[str, str] = {}
    for group in groups[:MOST_BLOCKS]:
        yield _block(group, gate, settings, printed)
    if untold := [judgement for group in groups[MOST_BLOCKS:] for judgement, _ in group]:
        yield f"Also failing, with details in the report: {names(untold)}"


def _block(group: Group, gate: Gate, settings: Settings, printed: dict[str, str]) -> str:
    (judgement, outcome), *rest = group
    requirement, others = judgement.requirement, [other for other, _ in rest]
    further = len(gate.unexpected(judgement)) - 1
    advisory = f"; advisory: {outcome.advisory}" if outcome.advisory else ""
    fields = [
        ("clause", requirement.statement),
        ("source", requirement.source + advisory),
        ("test", outcome.test + (f" (and {further} more)" if further else "")),
        *_once(_evidence(outcome), requirement.id, printed),
        *([("likewise", names(others))] if others else []),
        ("rerun", rerun_command(settings, requirement.id)),
    ]
    title = f"{judgement.verdict.upper()} {requirement.id}"
    shared = f", and {counted(len(others), 'other clause')} with the same cause" if others else ""
    return format_block(title + shared, fields)


def _evidence(outcome: Outcome) -> list[tuple[str, str]]:
    """The last exchange as it was on the wire, and those that led up to it in brief."""
    evidence = outcome.evidence
    earlier = [(_brief(sent), _brief(answer)) for sent, answer in evidence.exchanges[:-1]]
    # How the server was started can explain a crash. For a wrong answer the report keeps it.
    process = "" if outcome.kind is Kind.WRONG_ANSWER else evidence.process
    exchanges = earlier + evidence.exchanges[-1:]
    fields = replace(evidence, exchanges=exchanges, process=process).fields()
    sides = ("expected", "received") if evidence.difference else ()
    return [(label, shortened(t, SHOWN_IN_BRIEF) if label in sides else t) for label, t in fields]


def _brief(text: str) -> str:
    return shortened(unframed(text), SHOWN_IN_BRIEF)


def _once(
    fields: list[tuple[str, str]], clause: str, printed: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """`printed` holds each payload that is on the screen, and where."""
    for label, text in fields:
        payload = _REQUEST_ID.sub("", text)
        if label not in _PAYLOADS or len(text) < WORTH_A_REFERENCE:
            yield label, text
        elif payload in printed:
            yield label, f"the same as {printed[payload]}".removesuffix(f" under {clause}")
        else:
            printed[payload] = f"`{label}` above under {clause}"
            yield label, text


def names(judgements: list[Judgement]) -> str:
    listed = ", ".join(judgement.requirement.id for judgement in judgements[:MOST_NAMES])
    left_out = len(judgements) - MOST_NAMES
    return f"{listed} and {left_out} more" if left_out > 0 else listed
