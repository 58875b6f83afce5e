"""How `run` and `merge` both end: the gate, the files in `--out`, and the summary."""

import argparse
from collections.abc import Collection
from pathlib import Path

from contextful_suite.harness.outcomes import Outcome
from contextful_suite.harness.settings import Settings

from contextful_kit import spec
from contextful_kit.problems import printable
from contextful_kit.review.page import write_page
from contextful_kit.run import outputs
from contextful_kit.run.baseline import Baseline, read_baseline, write_baseline
from contextful_kit.run.gate import Gate
from contextful_kit.run.report import build_report
from contextful_kit.run.results import Results
from contextful_kit.run.saved import REPORT, parse_report
from contextful_kit.run.shards import Shard
from contextful_kit.run.terminal import render
from contextful_kit.run.verdicts import NO_VERDICT, Ruling


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        default=Path("contextful-report"),
        help="where the reports go (default: %(default)s)",
    )
    add = parser.add_argument_group("gating a release").add_argument
    add(
        "--require-profile",
        choices=spec.PROFILES,
        action="append",
        default=[],
        help="fail unless this profile is claimed and wholly run; repeatable",
    )
    add("--baseline", metavar="FILE", type=Path, help="the failures that are expected")
    add("--write-baseline", metavar="FILE", type=Path, help="expect this run's failures")


class Conclusion:
    def __init__(
        self,
        arguments: argparse.Namespace,
        settings: Settings,
        clauses: spec.Spec,
        chosen: Collection[str],
    ) -> None:
        """Reads the baselines at once, so that a faulty one does not cost a whole run."""
        self._settings, self._clauses, self._chosen = settings, clauses, chosen
        self._out: Path = arguments.out
        self._required: list[str] = arguments.require_profile
        self._baseline = read_baseline(arguments.baseline) if arguments.baseline else Baseline()
        self._rewritten: Path | None = arguments.write_baseline
        self._earlier = Baseline()
        if self._rewritten and self._rewritten.exists():
            self._earlier = read_baseline(self._rewritten)

    @property
    def judged(self) -> str:
        settings = self._settings
        return "the reference server" if settings.judges_the_reference else settings.target_name

    def fails_the_run(self, outcome: Outcome) -> bool:
        """An advisory failure, or one that the baseline expects, may not."""
        if not outcome.kind.is_failure:
            return False
        named = [self._clauses[name] for name in outcome.requirements if name in self._chosen]
        ruling = Ruling(named, self._chosen, Results([outcome]), self._settings.advisory_binds)
        gate = Gate(ruling, self._baseline)
        return bool(ruling.kit_faults) or any(map(gate.unexpected, ruling.judgements))

    def draw(self, results: Results, shard: Shard | None = None) -> int:
        """Write and print all that follows from the results, and return the exit status."""
        settings, baseline = self._settings, self._baseline
        ruling = Ruling(self._clauses, self._chosen, results, settings.advisory_binds)
        if self._rewritten and ruling.exit_code != NO_VERDICT and not results.diagnosis:
            write_baseline(self._rewritten, ruling, self._earlier)
            baseline = read_baseline(self._rewritten)
        gate = Gate(ruling, baseline, self._required)
        try:
            report = build_report(gate, settings, self._clauses, shard)
            outputs.write(self._out, gate, report)
            write_page([parse_report(report)], self._out / "report.html")
        finally:
            print(render(gate, settings))
        part = f", shard {shard}" if shard else ""
        print(printable(f"Judged {self.judged}{part}. Report: {self._out / REPORT}"))
        return gate.exit_code
