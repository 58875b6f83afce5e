// One clause: its statement, which opens to all that bears on it.

function clauseCard(clause) {
  const summary = [
    element("span.title", {},
      element("span.id", {}, muted(`${clause.operation}.`), clause.id.slice(clause.operation.length + 1)),
      element("span.tag", {}, clause.profile),
      element("span.tag", { title: meaningOf(clause.source) }, `${forceOf(clause)}: ${kindOf(clause.source)}`),
      badges(clause)),
    element("span.statement", {}, specMarkup(clause.html.statement)),
    clause.html.observed && element("span.note", {}, "No run can judge it, ", specMarkup(clause.html.observed)),
    columns.map((column) => notesOn(clause, column).map((note) => element("span.note", {}, runLetter(column), note))),
  ];
  const card = disclosure("details.clause", summary, () => clauseBody(clause));
  card.dataset.tone = toneOf(shownAs(marksOf(clause).sort(byUrgency)[0], clause));
  card.dataset.anchor = clause.id;
  return card;
}

const baselineEntries = (clause, column) => column.run.expected_failures.filter((entry) => entry.requirement === clause.id);

/** What a verdict's name leaves unsaid. */
function notesOn(clause, column) {
  const { verdict, binding_result, former_verdict, why } = column.results[clause.id];
  return present([
    why && `Not judged: ${why}.`,
    verdict === "untested" && "Not judged: the suite has no check that could decide it.",
    verdict === "advisory" && binding_result === "pass" && "Its binding checks passed, and an advisory one failed.",
    former_verdict && `The run's verdict was “${former_verdict}”, on another wording.`,
    [...new Set(baselineEntries(clause, column).map((entry) => `The baseline expects a failure: ${entry.reason}`))],
  ]);
}

const clauseList = (group) => [runKey(), group.map(clauseCard)];
const part = (title, children, otherwise) =>
  element("section", {}, element("h3", {}, title), present([children]).length ? children : muted(otherwise));

function clauseBody(clause) {
  const { reason, advisory, scenarios } = clause.html;
  return element("div.body", {},
    facts([
      ["Reason", specMarkup(reason)],
      ["Advisory", advisory && specMarkup(advisory)],
      ...scenarios.map((scenario) => ["Scenario", specMarkup(scenario)]),
      ["Source", [
        link("source", { name: clause.source }, sourceTitles.get(clause.source) ?? clause.source),
        muted(` · ${meaningOf(clause.source)} · ${forceOf(clause)}`),
      ]],
      ["Needs", clause.needs.join(", ")],
      ["Observed", clause.observed],
      ["Link", [idLink(clause.id), muted(` · wording ${clause.digest}`)]],
    ]),
    columns.length > 0 && element("div.runs", {}, columns.map((column) => runPart(clause, column))),
    part("Tests", clause.tests.map((test) => testPart(test, clause.tests.length === 1)), "No test checks this clause."),
    part("Reference", clause.tags.map(tagPart), "No line of the reference is tagged with it."),
    part("Mutants", mutantParts(clause), "None is written, and no kill is on record."));
}

function runPart(clause, column) {
  const result = column.results[clause.id];
  const opened = firstFailure(columns.flatMap((each) => casesOf(each, clause)));
  return part([runName(column), badge(shownAs(result.verdict, clause))], [
    result.former_verdict && element("p", {}, "The clause then read: ", element("q", {}, result.statement)),
    result.attestation && [element("blockquote", {}, result.attestation), element("p.muted", {}, "The implementer's own word. The kit did not check it.")],
    caseList(casesOf(column, clause), opened),
    result.rerun && facts([["Rerun", copyable(result.rerun, "the rerun command")]]),
  ], result.why || VERDICTS.get(result.verdict)?.[2]);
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
