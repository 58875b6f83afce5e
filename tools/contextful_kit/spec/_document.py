"""The grammar of one spec file. Rules that span files are in `_corpus`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from contextful_kit.problems import KitError, Problem, read_text
from contextful_kit.spec._model import Operation, Requirement, Scenario, pointers_in

MAX_LINES = 900
MAX_CLAUSES_PER_LIST = 30

_SEGMENT = re.compile(r"[a-z0-9-]+")
_HEADING = re.compile(r"(#{1,6}) +(.*)")
_CLAUSE = re.compile(r"- `([a-z0-9-]{1,40})` — (\S.*)")
# A list item that opens with code was meant as a clause, however it is bulleted or indented.
_CLAUSE_ATTEMPT = re.compile(r"[-*+] *`|\s+[-*+] *`[^`]*` *—|[-*+] +\S+ +—")
_SCENARIO = re.compile(r"- `([^`]+)`: (WHEN .+ THEN .+|`[^`]+`\.?)")
_REASON = re.compile(r"\*(.+)\*\.?")
_CLASSIFICATION = re.compile(
    r"Profile: (?P<profile>.+?)(?:, with (?P<needs>.+?))?\. Source: (?P<source>.+?)\. "
    r"Observed: (?P<observed>.+?)(?:, (?P<observed_reason>because .+?))?\.?"
)
_ADVISORY = re.compile(r"Advisory: (.+)")
_CODE_SPAN = re.compile(r"`[^`]*`")


@dataclass
class Document:
    """One file's content. `faults` lose or garble a clause; `blemishes` do not."""

    file: Path
    operations: list[Operation] = field(default_factory=list)
    clauses: list[Requirement] = field(default_factory=list)
    scenarios: list[tuple[str, Scenario]] = field(default_factory=list)
    pointers: list[tuple[str, int]] = field(default_factory=list)
    faults: list[Problem] = field(default_factory=list)
    blemishes: list[Problem] = field(default_factory=list)


def parse(file: Path) -> Document:
    document = Document(file)
    try:
        lines = [line.rstrip() for line in read_text(file).split("\n")]
    except KitError as error:
        document.faults.append(Problem(file, 1, str(error)))
    else:
        _Parser(document).parse(lines)
    return document


class _Parser:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.contract = ""
        self.operation = ""  # empty above the first section and under `## Shapes`
        self.in_scenarios = False
        self.in_lede = False
        self.in_item = False
        self.item_is_clause = False
        self.list_length = 0

    def fault(self, number: int, message: str) -> None:
        self.document.faults.append(Problem(self.document.file, number, message))

    def blemish(self, number: int, message: str) -> None:
        self.document.blemishes.append(Problem(self.document.file, number, message))

    def parse(self, lines: list[str]) -> None:
        front_matter = self.front_matter(lines)
        if front_matter is None:
            return
        owns, length = front_matter
        for number, line in self.outside_fences(lines, length):
            self.line(number, line)

        sections = [operation.id.partition(".")[2] for operation in self.document.operations]
        if sections != owns:
            self.blemish(1, f"`owns` lists {owns}, but the sections are {sections}")
        if len(lines) - 1 > MAX_LINES:
            self.blemish(MAX_LINES + 1, f"the file is longer than {MAX_LINES} lines")

    def front_matter(self, lines: list[str]) -> tuple[list[object], int] | None:
        """Return the operations that the file owns, and how many lines the front matter takes."""
        if lines[0] != "---" or "---" not in lines[1:]:
            self.fault(1, "the file must open with front matter between two `---` lines")
            return None
        end = lines.index("---", 1)
        try:
            values = yaml.safe_load("\n".join(lines[1:end]))
        except yaml.YAMLError as error:
            self.fault(1, f"the front matter is not YAML: {' '.join(str(error).split())}")
            return None
        match values:
            case {"contract": str(contract), "owns": list(owns)} if _SEGMENT.fullmatch(contract):
                self.contract = contract
                return owns, end + 1
        self.fault(1, "the front matter needs a lower-case `contract` and a list `owns`")
        return None

    def outside_fences(self, lines: list[str], skipped: int) -> Iterator[tuple[int, str]]:
        opened_at = 0
        for number, line in enumerate(lines[skipped:], skipped + 1):
            if line.lstrip().startswith("```"):
                opened_at = 0 if opened_at else number
            elif not opened_at:
                yield number, line
        if opened_at:
            self.fault(opened_at, "this code fence is never closed")

    def line(self, number: int, line: str) -> None:
        for pointer in pointers_in(_CODE_SPAN.sub("", line)):
            self.document.pointers.append((pointer, number))

        if not line:
            if self.in_lede and self.document.operations[-1].lede:
                self.in_lede = False
        elif heading := _HEADING.fullmatch(line):
            self.heading(number, len(heading[1]), heading[2])
        elif self.in_scenarios and line.startswith(("- ", "* ", "+ ")):
            self.scenario(number, line)
        elif self.operation and _CLAUSE_ATTEMPT.match(line):
            self.clause(number, line)
        elif self.in_item and line[0].isspace():
            if self.item_is_clause:
                self.detail(number, line.strip())
        elif _CLASSIFICATION.fullmatch(line.strip()):
            self.fault(number, "this line must be indented under a clause of an operation")
        else:
            self.prose(line)

    def heading(self, number: int, level: int, title: str) -> None:
        self.in_scenarios = title == "Scenarios" and level > 2
        self.in_lede = self.in_item = False
        self.list_length = 0
        if level != 2:
            return
        self.operation = ""
        if _SEGMENT.fullmatch(title):
            self.operation = f"{self.contract}.{title}"
            self.document.operations.append(
                Operation(self.operation, "", self.document.file, number)
            )
            self.in_lede = True
        elif title != "Shapes":
            self.fault(number, f"{title!r} is neither `Shapes` nor an operation ([a-z0-9-]+)")

    def prose(self, line: str) -> None:
        self.in_item = False
        if self.in_lede:
            operation = self.document.operations[-1]
            lede = f"{operation.lede} {line}".strip()
            self.document.operations[-1] = replace(operation, lede=lede)

    def clause(self, number: int, line: str) -> None:
        item = _CLAUSE.fullmatch(line)
        self.in_lede = False
        self.in_item = True
        self.item_is_clause = item is not None
        if item is None:
            self.fault(
                number,
                "malformed clause: expected - `subject` — statement, "
                "with an em dash and a subject of at most 40 characters from [a-z0-9-]",
            )
            return
        self.list_length += 1
        if self.list_length == MAX_CLAUSES_PER_LIST + 1:
            self.blemish(number, f"over {MAX_CLAUSES_PER_LIST} clauses in a list; add a ### group")
        self.document.clauses.append(
            Requirement(f"{self.operation}.{item[1]}", item[2], self.document.file, number)
        )

    def detail(self, number: int, text: str) -> None:
        """Read one of the indented lines under a clause."""
        clause = self.document.clauses[-1]
        if (reason := _REASON.fullmatch(text)) and not clause.reason:
            clause = replace(clause, reason=reason[1])
        elif (classes := _CLASSIFICATION.fullmatch(text)) and not clause.profile:
            clause = replace(
                clause,
                profile=classes["profile"],
                needs=tuple(re.split(r", | and ", classes["needs"])) if classes["needs"] else (),
                source=classes["source"],
                observed=classes["observed"],
                observed_reason=classes["observed_reason"] or "",
            )
        elif (advisory := _ADVISORY.fullmatch(text)) and not clause.advisory_note:
            clause = replace(clause, advisory_note=advisory[1])
        else:
            self.fault(
                number,
                "a clause is one line, followed by at most one each of `*because ...*`, "
                "`Profile: ... . Source: ... . Observed: ... .` and `Advisory: ...`",
            )
        self.document.clauses[-1] = clause

    def scenario(self, number: int, line: str) -> None:
        if item := _SCENARIO.fullmatch(line):
            self.document.scenarios.append((item[1], Scenario(item[2], number)))
        elif _CLAUSE.fullmatch(line):
            self.fault(number, "this clause is under Scenarios; move it up, or add a ### group")
        else:
            self.blemish(number, "malformed scenario: expected - `full.id`: WHEN ..., THEN ...")
