// One clause: its statement, which opens to all that bears on it.

function clauseCard(clause, open = false) {
  const tone = toneOf(marksOf(clause).sort(byUrgency)[0]);
  const summary = [
    element("span.title", {},
      element("span.id", {}, muted(`${clause.operation}.`), clause.id.slice(clause.operation.length + 1)),
      element("span.tag", {}, clause.profile),
      !clause.binding && element("span.tag", {}, "advisory source"),
      badges(clause)),
    element("span.statement", {}, specMarkup(clause.html.statement)),
  ];
  const card = disclosure("details.clause", summary, () => clauseBody(clause), open);
  card.dataset.tone = tone;
  card.dataset.anchor = clause.id;
  return card;
}

const clauseList = (group) => [runKey(), group.map((clause) => clauseCard(clause))];
const part = (title, children, otherwise) =>
  element("section", {}, element("h3", {}, title), present([children]).length ? children : muted(otherwise));

function clauseBody(clause) {
  const { reason, advisory, observed, scenarios } = clause.html;
  return element("div.body", {},
    facts([
      ["Reason", specMarkup(reason)],
      ["Advisory", advisory && specMarkup(advisory)],
      ...scenarios.map((scenario) => ["Scenario", specMarkup(scenario)]),
      ["Source", [
        link("source", { name: clause.source }, sourceTitles.get(clause.source) ?? clause.source),
        muted(" · ", sourceTitles.has(clause.source) && `${clause.source} · `, clause.binding ? "binding" : "advisory"),
      ]],
      ["Needs", clause.needs.join(", ")],
      ["Observed", [clause.observed, observed && [", ", specMarkup(observed)]]],
      ["Link", [idLink(clause.id), muted(` · wording ${clause.digest}`)]],
    ]),
    columns.length > 0 && element("div.runs", {}, columns.map((column, position) => runPart(clause, column, position))),
    part("Tests", clause.tests.map((test) => testPart(test, clause.tests.length === 1)), "No test checks this clause."),
    part("Reference", clause.tags.map(tagPart), "No line of the reference is tagged with it."),
    part("Mutants", mutantParts(clause), "None is written, and no kill is on record."));
}

function runPart(clause, column, position) {
  const result = column.results[clause.id];
  const title = [runLetter(position), element("span.name", {}, column.label), badge(result.verdict)];
  const expected = column.run.expected_failures.filter((entry) => entry.requirement === clause.id);
  const excuses = [...new Set(expected.map((entry) => entry.reason))];
  return part(title, [
    excuses.map((reason) => element("p", {}, "The baseline expects a failure here: ", element("q", {}, reason))),
    result.former_verdict && element("p", {}, `The run's verdict was “${result.former_verdict}”, when the clause read: `, element("q", {}, result.statement)),
    result.attestation && [element("blockquote", {}, result.attestation), element("p.muted", {}, "The implementer's own word. The kit did not check it.")],
    caseList(result.tests ?? [], firstFailure(clause)),
    result.rerun && facts([["Rerun", verbatim(result.rerun)]]),
  ], VERDICTS.get(result.verdict)?.[2]);
}

/** The case to open in every run, so that a wrong answer stands beside a right one. */
function firstFailure(clause) {
  const cases = columns.flatMap((column) => column.results[clause.id].tests ?? []);
  return cases.find((each) => toneOf(each.outcome) === "bad")?.name;
}

/** The case named `opened` comes first, then failures. Cases that ended alike fold away unless they are few. */
function caseList(cases, opened) {
  const rest = cases.filter((each) => each.name !== opened);
  const groups = [...index(rest, (each) => [each.outcome])];
  const urgency = ([outcome]) => ALIKE.get(outcome) ?? outcome;
  return [
    cases.filter((each) => each.name === opened).map((each) => casePart(each, true)),
    groups.sort((one, other) => byUrgency(urgency(one), urgency(other))).map(([outcome, alike]) => {
      const parts = () => alike.map((each) => casePart(each, cases.length === 1 && outcome === "passed"));
      const most = toneOf(outcome) === "bad" ? 12 : 3;
      return alike.length > most ? disclosure("details.item", [badge(outcome), counted(alike.length, "case")], parts) : parts();
    }),
  ];
}

function casePart(testCase, open) {
  const summary = [
    badge(testCase.outcome),
    element("span.id", {}, testCase.name.replace(/^[^:]*::/, "")),
    testCase.advisory && element("span.tag", {}, `advisory: ${testCase.advisory}`),
  ];
  const body = () => {
    const list = evidence(testCase);
    return list.children.length ? list : element("p.muted", {}, "The report holds no exchange for this case.");
  };
  return disclosure("details.item", summary, body, open);
}

/** Text from a run. Compact JSON has no spaces to wrap at, and a long text scrolls by keyboard. */
const verbatim = (text) =>
  text && element(text.includes('":"') ? "pre.verbatim.json" : "pre.verbatim", { tabindex: text.length > 600 && 0 }, text);

function evidence({ cause, check, expected, received, exchanges = [], process, stderr, reproduction }) {
  const dialogue = exchanges.flatMap(({ sent, answer }) => [["Sent", sent], ["Answer", answer]]);
  const fields = [
    ["Cause", cause], ...dialogue, ["Expected", expected], ["Received", received], ["Check", check],
    ["Process", process], ["Stderr", stderr], ["Replay", reproduction],
  ];
  return facts(fields.map(([label, text]) => [label, verbatim(text)]));
}

function testPart(test, open) {
  const body = () => [
    sourceLines(test.file, [test.line], test.span),
    element("p.caption", {}, placeLink(test), " · ", link("test", { name: test.name }, "this test's clauses and cases")),
  ];
  return disclosure("details.item", element("span.id", {}, test.name.slice(test.file.length + 2)), body, open);
}

const tagPart = (tag) => [sourceLines(tag.file, [tag.line], tag.span), element("p.caption", {}, placeLink(tag))];

function mutantParts({ mutants, killed }) {
  const killMark = () => element("span.tag", { title: "on record from `contextful-kit mutants`, not from this run" }, "killed by its own test");
  const derived = killed && !mutants.some((mutant) => mutant.label === killed);
  return [
    derived && element("p", {}, element("span.id", {}, killed), " ", killMark()),
    mutants.map((mutant) =>
      disclosure("details.item", [element("span", {}, mutant.name), mutant.label === killed && killMark()],
        () => [difference(mutant), element("p.caption", {}, placeLink(mutant))])),
  ];
}
