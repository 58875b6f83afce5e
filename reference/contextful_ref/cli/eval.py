"""`eval`: measure retrieval on a judged collection, and judge a calibration or a reranker."""

import argparse
import json
import tempfile
from pathlib import Path

from contextful_ref.base.errors import ContextfulError
from contextful_ref.cli.options import count
from contextful_ref.evaluation.collection import read_collection
from contextful_ref.evaluation.measures import Measures, losses
from contextful_ref.evaluation.runner import CALIBRATIONS, LEGS, Evaluation, calibrated, reranked
from contextful_ref.manifest.project import nearest_manifest


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a collection in BEIR's layout")
    parser.add_argument(
        "--embedder", default="hashing", metavar="NAME", help="a declared one (default: hashing)"
    )
    gate = parser.add_mutually_exclusive_group()
    gate.add_argument(
        "--calibration", choices=CALIBRATIONS, help="exit 1 if it loses on any measure"
    )
    gate.add_argument("--reranker", metavar="NAME", help="a declared one; exit 1 likewise")
    parser.add_argument("--queries", type=count, metavar="N", help="ask only the first N")
    parser.add_argument(
        "--declaration", type=Path, metavar="PATH", help="declares the models (default: nearest)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON line")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    if options.queries == 0:
        raise ContextfulError("--queries must be 1 or more")
    collection = read_collection(options.folder)
    queries = collection.queries[: options.queries]
    challengers = {}
    if options.calibration is not None:
        challengers = calibrated(options.calibration)
    if options.reranker is not None:
        challengers = reranked(options.reranker)
    with tempfile.TemporaryDirectory(prefix="contextful-eval-") as scratch:
        declaration = options.declaration or nearest_manifest()
        evaluation = Evaluation(Path(scratch), declaration, options.embedder, options.reranker)
        evaluation.land(collection.documents)
        baseline = {name: evaluation.rate(leg, queries) for name, leg in LEGS.items()}
        rated = {name: evaluation.rate(leg, queries) for name, leg in challengers.items()}

    lost = [f"{leg} {name}" for leg in rated for name in losses(baseline[leg], rated[leg])]
    if options.json:
        gate = {"challenger": rated, "lost": lost} if rated else {}
        print(json.dumps({"queries": len(queries), "legs": baseline, **gate}))
    else:
        name = options.calibration or options.reranker
        print(f"{len(collection.documents)} documents, {len(queries)} queries")
        _print_table(baseline | {f"{leg} with {name}": rated[leg] for leg in rated})
        if rated:
            print(f"{name}: refused; lower on {', '.join(lost)}" if lost else f"{name}: admitted")
    # spec: read.rank.calibration-gate, read.rank.reranker-admission
    return 1 if lost else 0


def _print_table(rows: dict[str, Measures]) -> None:
    width = max(map(len, rows))
    print(" " * width, *(f"{name:>12}" for name in rows["hybrid"]))
    for leg, measures in rows.items():
        print(leg.ljust(width), *(f"{value:12.4f}" for value in measures.values()))
