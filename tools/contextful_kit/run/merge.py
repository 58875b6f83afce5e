"""`contextful-kit merge`: the shards of one run, as one report and one gate."""

import argparse
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from contextful_suite.harness.outcomes import Evidence, Kind, Outcome
from contextful_suite.harness.settings import Settings

from contextful_kit import __version__, spec
from contextful_kit.problems import KitError
from contextful_kit.run import conclusion, outputs, saved
from contextful_kit.run.execute import before_any_check
from contextful_kit.run.gate import Standing
from contextful_kit.run.results import Results
from contextful_kit.run.shards import ELSEWHERE, Shard


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shards", metavar="SHARD", type=Path, nargs="+", help="a shard's --out, or its report.json"
    )
    conclusion.configure(parser)
    parser.set_defaults(run=merge)


def merge(arguments: argparse.Namespace) -> int:
    places: list[Path] = arguments.shards
    folders = [place if place.is_dir() else place.parent for place in places]
    if arguments.out.resolve() in map(Path.resolve, folders):
        raise KitError(f"{arguments.out} holds a shard; give --out another folder")
    outputs.clear(arguments.out)
    reports, clauses = [saved.read_report(place) for place in places], spec.load()
    settings = _settings_of_one_whole_run(places, reports, clauses)
    chosen = {each.id for report in reports for each in report.requirements if each.tests}
    ending = conclusion.Conclusion(arguments, settings, clauses, chosen)

    results = before_any_check(settings)
    for folder, report in zip(folders, reports, strict=True):
        _add(results, report, folder, arguments.out)
    # Each shard names the others' checks. One that no shard took stays, as not run.
    taken = {each.test.partition("[")[0] for each in results.outcomes if each.evidence != ELSEWHERE}
    results.outcomes = [
        each for each in results.outcomes if each.evidence != ELSEWHERE or each.test not in taken
    ]
    return ending.draw(results)


def _settings_of_one_whole_run(
    places: Sequence[Path], reports: Sequence[saved.Report], clauses: spec.Spec
) -> Settings:
    seen: dict[Shard, Path] = {}
    common: dict[str, object] = {"kit version": __version__, "spec": clauses.digest}
    for place, report in zip(places, reports, strict=True):
        if report.shard is None or report.settings is None:
            raise KitError(f"{place} is not the report of a run with --shard")
        if report.shard in seen:
            raise KitError(f"{seen[report.shard]} and {place} are both shard {report.shard}")
        seen[report.shard], settings = place, report.settings
        for name, value in _traits(report, report.shard, settings):
            if common.setdefault(name, value) != value:
                raise KitError(f"{place} is not of the same run and kit: its {name} differs")
    count = next(iter(seen)).count
    wanted = (Shard(number, count) for number in range(1, count + 1))
    if missing := [str(shard) for shard in wanted if shard not in seen]:
        raise KitError(f"no verdict without every shard; missing: {', '.join(missing)}")
    return settings


def _traits(report: saved.Report, shard: Shard, settings: Settings) -> Iterator[tuple[str, object]]:
    """All in which the shards of one run agree."""
    yield "kit version", report.kit_version
    yield "spec", report.spec.get("digest")
    yield "number of shards", shard.count
    for name in vars(settings).keys() - {"reproductions", "patience"}:
        yield f"--{name}", getattr(settings, name)
    yield "choice of requirements", {each.id for each in report.requirements if each.tests}
    # A shard that never met the target knows neither.
    if report.target_identity:
        yield "target's name or version", report.target_identity
    if (claim := _claim(report)) is not None:
        yield "target's claim", claim


def _claim(report: saved.Report) -> list[str] | None:
    standings = {name: each.standing for name, each in report.profiles.items()}
    claim = [name for name, standing in standings.items() if standing != Standing.NOT_CLAIMED]
    cases = (case for each in report.requirements for case in each.tests)
    return claim if any(case.outcome != Kind.NOT_RUN for case in cases) else None


def _add(results: Results, report: saved.Report, folder: Path, out: Path) -> None:
    outcomes: dict[str, Outcome] = {}
    for requirement in report.requirements:
        if requirement.attestation:
            results.attestations[requirement.id] = requirement.attestation
        for case in requirement.tests:
            if case.name not in outcomes:
                evidence = _with_reproduction(_evidence(case), folder, out)
                outcomes[case.name] = Outcome(
                    case.name, [], Kind(case.outcome), case.advisory, evidence
                )
            outcomes[case.name].requirements.append(requirement.id)
    results.outcomes += outcomes.values()
    # A fault within a check begins with the check's name, and follows from its outcome.
    results.faults += [text for text in report.kit_faults if text.split("\n")[0] not in outcomes]
    results.identity = results.identity or report.target_identity
    results.profiles = results.profiles or _claim(report)
    if report.diagnosis and not results.diagnosis:
        results.diagnosis = _evidence(report.diagnosis)


def _evidence(read: saved.Evidence) -> Evidence:
    members = {name: getattr(read, name) for name in saved.Evidence.__struct_fields__}
    members["exchanges"] = [(each.sent, each.answer) for each in read.exchanges]
    return Evidence(**members)


def _with_reproduction(evidence: Evidence, folder: Path, out: Path) -> Evidence:
    script = Path(evidence.reproduction)
    within = Path(outputs.REPRODUCTIONS, script.parent.name)
    if not (folder / within / "events.json").is_file():
        return evidence
    shutil.copytree(folder / within, out / within, dirs_exist_ok=True)
    return replace(evidence, reproduction=str(out / within / script.name))
