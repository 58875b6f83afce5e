"""A run as programs read it: `report.json`."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from contextful_suite.harness.outcomes import Evidence, Outcome
from contextful_suite.harness.settings import Settings

from contextful_kit import __version__
from contextful_kit.run.terminal import rerun_command
from contextful_kit.run.verdicts import Judgement, Ruling

FORMAT_VERSION = 1


def write_report(file: Path, ruling: Ruling, settings: Settings) -> None:
    diagnosis = ruling.results.diagnosis
    report = {
        "format_version": FORMAT_VERSION,
        "kit_version": __version__,
        "target": settings.binary or settings.target or "reference",
        "seed": settings.seed,
        "only": settings.only,
        "quick": settings.quick,
        "transport": settings.transport,
        "strict": ruling.strict,
        "exit_code": ruling.exit_code,
        "diagnosis": diagnosis and _evidence(diagnosis),
        "kit_faults": ruling.kit_faults,
        "profiles": {
            profile: {"standing": standing, "verdicts": counts}
            for profile, (standing, counts) in ruling.profiles().items()
        },
        "requirements": [_requirement(judgement, settings) for judgement in ruling.judgements],
    }
    # A reader never finds half a report.
    draft = file.with_suffix(".partial")
    draft.write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")
    draft.replace(file)


def _requirement(judgement: Judgement, settings: Settings) -> dict[str, Any]:
    requirement = judgement.requirement
    return {
        "id": requirement.id,
        "verdict": judgement.verdict,
        "statement": requirement.statement,
        "profile": requirement.profile,
        "source": requirement.source,
        "binding": requirement.binding,
        "tests": [_test(outcome) for outcome in judgement.outcomes],
        **({"rerun": rerun_command(settings, requirement.id)} if judgement.failures else {}),
    }


def _test(outcome: Outcome) -> dict[str, Any]:
    return {
        "name": outcome.test,
        "outcome": outcome.kind,
        "advisory": outcome.advisory,
        **_evidence(outcome.evidence),
    }


def _evidence(evidence: Evidence) -> dict[str, Any]:
    exchanges = [{"sent": sent, "answer": answer} for sent, answer in evidence.exchanges]
    members = {**dataclasses.asdict(evidence), "exchanges": exchanges}
    return {name: value for name, value in members.items() if value}
