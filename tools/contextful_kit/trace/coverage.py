"""Tags that tell the truth: a requirement's own tests execute the statements tagged with it."""

import os
from collections.abc import Mapping, Sequence

from contextful_kit import paths
from contextful_kit.mutants import scratch
from contextful_kit.mutants.reach import Reach
from contextful_kit.mutants.suite import Suite
from contextful_kit.problems import Problem, read_text
from contextful_kit.spec import Requirement
from contextful_kit.trace.links import Links
from contextful_kit.trace.tags import Tag

_PATIENCE = 3


def unreached(requirements: Sequence[Requirement], links: Links) -> list[Problem]:
    names = [each.id for each in requirements if links.tests[each.id]]
    suite, jobs, problems = Suite(), os.cpu_count() or 1, list[Problem]()

    def missed(name: str, reached: Mapping[str, bytes]) -> list[Tag]:
        own = [reached[test] for test in suite.tests_of(name) if test in reached]
        numbers = ((tag, _statement(reach, tag)) for tag in links.tags[name])
        return [tag for tag, n in numbers if n is not None and not any(each[n] for each in own)]

    with scratch.snapshot(paths.REFERENCE) as package:
        reach = Reach(suite, package)
        suite.load([marker.file for name in names for marker in links.tests[name]], _PATIENCE)
        reached = reach.of_suite({test for name in names for test in suite.tests_of(name)}, jobs)
        # A shared world is built in the first test that needs it, so these are tried again alone.
        doubtful = [name for name in names if missed(name, reached)]
        batches = [suite.tests_of(name, quick=True) for name in doubtful]
        for name, alone in zip(doubtful, reach.of_batches(batches, jobs), strict=True):
            for tag in set(missed(name, alone)) & set(missed(name, reached)):
                message = f"no test of {name} executes the statement under this tag"
                problems.append(Problem(tag.file, tag.line, message))
    return problems


def _statement(reach: Reach, tag: Tag) -> int | None:
    file = tag.file.relative_to(paths.REFERENCE).as_posix()
    return reach.tagged_statement(file, read_text(tag.file), tag.line)
