"""Takes a target through the trials, so that each fault is told once, at the step that has it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from contextful_suite.harness.blame import classify, gather_evidence
from contextful_suite.harness.claim import profiles_needing
from contextful_suite.harness.errors import Blocked, LeftOut, TargetBroke, WrongAnswer
from contextful_suite.harness.outcomes import Evidence
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.world import Worlds
from contextful_suite.harness.yaml_files import unknown

from contextful_kit.onboarding.trials import READING, TRIALS, Trial, serving


class State(StrEnum):
    OK = "ok"
    WRONG = "WRONG"
    WAITING = "waiting"
    LEFT_OUT = "left out"


@dataclass(frozen=True)
class Finding:
    name: str
    state: State
    remark: str = ""
    evidence: Evidence = field(default_factory=Evidence)


def examine(stage: Stage) -> Iterator[Finding]:
    greeting = _greet(stage)
    yield greeting
    if greeting.state is State.WRONG:
        return
    states: dict[str, State] = {}
    for trial in TRIALS:
        finding = _reason_not_to_try(stage, trial, states) or _attempt(stage, trial)
        states[trial.name] = finding.state
        yield finding


def _greet(stage: Stage) -> Finding:
    try:
        abilities = stage.abilities
        if "cli" in stage.profiles and abilities.command is None:
            raise Blocked("the profile cli is claimed, but `hello` names no `command`")
        if not stage.transports:
            raise Blocked("the target file's `transports` holds none that `hello` lists")
    except Blocked as error:
        return _wrong(stage, "hello", error)
    known = [*dict.fromkeys(trial.step for trial in TRIALS), "release"]
    # A run ignores such a step, so it is worth a remark and no more.
    strays = [unknown("step", step, known) for step in abilities.steps if step not in known]
    remarks = [f"claims {', '.join(stage.profiles) or 'no profile'}", *strays]
    return Finding("hello", State.OK, stage.host.transcript.present("; ".join(remarks)))


def _reason_not_to_try(stage: Stage, trial: Trial, states: dict[str, State]) -> Finding | None:
    if trial.transport:
        try:
            stage.require(trial.transport)
        except LeftOut as error:
            return Finding(trial.name, State.LEFT_OUT, str(error))
        except Blocked as error:
            return Finding(trial.name, State.WRONG, evidence=Evidence(cause=str(error)))
    needing = profiles_needing(trial.step)
    claimed = [profile for profile in needing if profile in ("sql", *stage.profiles)]
    if trial.step not in stage.abilities.steps:
        if claimed:
            cause = f"`hello` does not list this step, which the profile {claimed[0]} needs"
            return Finding(trial.name, State.WRONG, evidence=Evidence(cause=cause))
        return Finding(trial.name, State.LEFT_OUT, "no claimed profile needs it")
    if needing and not claimed:
        return Finding(trial.name, State.LEFT_OUT, "no claimed profile needs it")
    needs = [serving(stage.transport) if need == READING else need for need in trial.needs]
    if unmet := [need for need in needs if states[need] is not State.OK]:
        return Finding(trial.name, State.WAITING, f"needs {unmet[0]}")
    return None


def _attempt(stage: Stage, trial: Trial) -> Finding:
    stage.host.transcript.exchanges.clear()
    try:
        trial.attempt(Worlds(stage))
    except LeftOut:
        return Finding(trial.name, State.LEFT_OUT, "no claimed profile needs it")
    except (Blocked, TargetBroke, WrongAnswer) as error:
        return _wrong(stage, trial.name, error)
    finally:
        stage.end_check()
    return Finding(trial.name, State.OK)


def _wrong(stage: Stage, name: str, error: Exception) -> Finding:
    kind = classify(error, target_was_asked=True)
    return Finding(name, State.WRONG, evidence=gather_evidence(error, kind, stage.host.transcript))
