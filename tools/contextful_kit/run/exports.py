"""A run as CI systems read it: JUnit XML, a Markdown job summary and an SVG badge."""

import html
import re
from xml.etree import ElementTree

from contextful_suite.harness.outcomes import format_block

from contextful_kit.problems import printable
from contextful_kit.run.gate import Gate
from contextful_kit.run.terminal import conclusion, tally
from contextful_kit.run.verdicts import CONFORMS, NO_VERDICT, Judgement, Verdict

_MOST_ROWS = 50
_CHARACTER_WIDTH = 7


def junit(gate: Gate) -> str:
    """One case for each requirement, and one for whatever else decides the exit code."""
    ruling, suite = gate.ruling, ElementTree.Element("testsuite", name="contextful")
    for judgement in ruling.judgements:
        requirement = judgement.requirement
        case = ElementTree.SubElement(
            suite, "testcase", classname=requirement.operation, name=requirement.id
        )
        if failures := gate.unexpected(judgement):
            failure = ElementTree.SubElement(case, "failure", message=requirement.statement)
            blocks = (format_block(each.test, each.evidence.fields()) for each in failures)
            failure.text = printable("\n\n".join(blocks))
        elif judgement.verdict is not Verdict.PASS:
            reason = "expected failure" if ruling.fails(judgement) else judgement.verdict
            ElementTree.SubElement(case, "skipped", message=reason)
    case = ElementTree.SubElement(suite, "testcase", classname="run", name="the run as a whole")
    if gate.objections or ruling.results.diagnosis or ruling.exit_code == NO_VERDICT:
        message = printable("\n".join([conclusion(gate), *gate.objections]))
        ElementTree.SubElement(case, "error", message=message)
    counts = {"tests": "*", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for name, path in counts.items():
        suite.set(name, str(len(suite.findall(path))))
    ElementTree.indent(suite)
    return ElementTree.tostring(suite, "unicode", xml_declaration=True) + "\n"


def summary(gate: Gate) -> str:
    ruling = gate.ruling
    lines = [f"## Contextful conformance\n\n{conclusion(gate)}\n"]
    lines += [f"{_text(remark)}\n" for remark in gate.remarks()]
    lines += ["| Profile | Standing | Requirements |", "| --- | --- | --- |"]
    for profile, (standing, counts) in gate.profiles().items():
        lines.append(f"| {profile} | {standing} | {tally(counts)} |")
    if failing := [each for each in ruling.judgements if gate.unexpected(each)]:
        lines += ["", "| Failing | Expected | Received |", "| --- | --- | --- |"]
        lines += [_row(gate, each) for each in failing[:_MOST_ROWS]]
        lines += [f"\nThe report has all {len(failing)}."] if len(failing) > _MOST_ROWS else []
    return "\n".join(lines) + "\n"


def badge(gate: Gate) -> str:
    ruling, whole = gate.ruling, gate.conforming()
    if ruling.exit_code == NO_VERDICT:
        message, colour = "no verdict", "#666"
    elif ruling.results.diagnosis or any(map(gate.unexpected, ruling.judgements)):
        message, colour = "does not conform", "#b3261e"
    else:
        is_clean = whole and not gate.expected and gate.exit_code == CONFORMS
        message, colour = ", ".join(whole) or "partial", "#1a7f37" if is_clean else "#8a6100"
    left, right = ((len(text) + 2) * _CHARACTER_WIDTH for text in ("contextful read", message))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img">'
        f"<title>contextful read: {message}</title>"
        f'<rect width="{left}" height="20" fill="#444"/>'
        f'<rect x="{left}" width="{right}" height="20" fill="{colour}"/>'
        '<g fill="#fff" font-family="Verdana,sans-serif" font-size="11" text-anchor="middle">'
        f'<text x="{left / 2}" y="14">contextful read</text>'
        f'<text x="{left + right / 2}" y="14">{message}</text></g></svg>\n'
    )


def _row(gate: Gate, judgement: Judgement) -> str:
    evidence = gate.unexpected(judgement)[0].evidence
    cells = (evidence.expected[:200], (evidence.received or evidence.cause)[:200])
    # Within <code>, GitHub makes no link of an address and no mention of a name.
    shown = " | ".join(f"<code>{_text(cell)}</code>" for cell in cells)
    return f"| `{judgement.requirement.id}` | {shown} |"


def _text(text: str) -> str:
    """One line in which nothing is markup."""
    line = html.escape(" ".join(printable(text).split()), quote=False)
    return re.sub(r"[\\`*_\[\]|~$@]", lambda mark: f"&#{ord(mark[0])};", line)
