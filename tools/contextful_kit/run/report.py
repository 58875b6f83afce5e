"""A run as programs read it: `report.json`."""

from typing import Any

import msgspec
from contextful_suite.harness.outcomes import Evidence, Outcome
from contextful_suite.harness.settings import Settings

from contextful_kit import __version__, paths
from contextful_kit.problems import read_text
from contextful_kit.run.failures import rerun_command
from contextful_kit.run.gate import Gate
from contextful_kit.run.saved import FORMAT_VERSION
from contextful_kit.run.shards import Shard
from contextful_kit.run.terminal import conclusion
from contextful_kit.run.verdicts import Judgement, Ruling
from contextful_kit.spec import Spec


def build_report(
    gate: Gate, settings: Settings, clauses: Spec, shard: Shard | None = None
) -> dict[str, Any]:
    ruling = gate.ruling
    diagnosis = ruling.results.diagnosis
    return {
        "format_version": FORMAT_VERSION,
        "kit_version": __version__,
        "target": settings.target_name,
        "target_identity": ruling.results.identity,
        "spec": {"version": read_text(paths.SPEC / "VERSION").strip(), "digest": clauses.digest},
        "seed": settings.seed,
        "only": settings.only,
        "quick": settings.quick,
        "thorough": settings.thorough,
        "transport": settings.transport,
        "strict": ruling.strict,
        **(msgspec.to_builtins({"shard": shard, "settings": settings}) if shard else {}),
        "exit_code": gate.exit_code,
        "conclusion": conclusion(gate),
        "expected_failures": msgspec.to_builtins(gate.expected),
        "objections": gate.objections,
        "diagnosis": diagnosis and _evidence(diagnosis),
        "kit_faults": ruling.kit_faults,
        "profiles": {
            profile: {"standing": standing, "verdicts": counts}
            for profile, (standing, counts) in gate.profiles().items()
        },
        "requirements": [_requirement(each, ruling, settings) for each in ruling.judgements],
    }


def _requirement(judgement: Judgement, ruling: Ruling, settings: Settings) -> dict[str, Any]:
    requirement = judgement.requirement
    attestation = ruling.results.attestations.get(requirement.id)
    return {
        "id": requirement.id,
        "verdict": judgement.verdict,
        "binding_result": judgement.binding_result,
        "advisory_result": judgement.advisory_result,
        "statement": requirement.statement,
        "digest": requirement.digest,
        **({"attestation": attestation} if attestation else {}),
        "profile": requirement.profile,
        **({"with": requirement.needs} if requirement.needs else {}),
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
    members = {**vars(evidence), "exchanges": exchanges}
    return {name: value for name, value in members.items() if value}
