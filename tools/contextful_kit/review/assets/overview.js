// The first view: each run, then its verdicts by profile and by operation.

const EXIT_CODES = new Map([[0, "passed its gate (exit 0)"], [1, "failed its gate (exit 1)"], [2, "reached no verdict (exit 2)"]]);
const ATTENTION_SHOWN = 8;

function overviewView() {
  const tagged = clauses.filter((clause) => clause.tags.length).length;
  const killed = clauses.filter((clause) => clause.killed).length;
  const tested = clauses.filter((clause) => clause.tests.length).length;
  const lede = `${counted(clauses.length, "clause")}: ${tested} checked by ${counted(byTest.size, "test")}, ` +
    `${tagged} tagged in the reference, ${killed} with a killed mutant on record.`;
  const operations = [...byOperation].map(([operation, group]) => [idLink(operation), group, { operation }]);
  return [
    heading(columns.length ? "Conformance report" : "The read contract", lede),
    element("div.runs", {}, columns.map(runCard)),
    element("h2", {}, "By profile"),
    profileTable(),
    attention(),
    element("h2", {}, "By operation"),
    groupTable("Operation", operations),
    element("h2", {}, "Key"),
    facts(marksInUse().map((name) => [badge(name), VERDICTS.get(name)?.[2] ?? "unknown to this kit"])),
    element("p.caption", {}, `Clauses, tests and code are those of contextful-kit ${content.kit_version}, which made this page.`),
  ];
}

const marksInUse = () => [...new Set(clauses.flatMap(marksOf))].sort(byUrgency);

function runCard({ label, run, unknown }, position) {
  const scope = [run.only.length && `only ${run.only.join(", ")}`, run.quick && "quick", run.strict && "strict", run.transport];
  const spec = run.spec.version && `spec ${run.spec.version} (${run.spec.digest?.slice(0, 12)})`;
  const making = [`kit ${run.kit_version}`, spec, run.seed !== null && `seed ${run.seed}`];
  const folded = (noun, items, show) =>
    items.length > 0 && disclosure("details.item", counted(items.length, noun), () => items.map(show));
  return element("section.card", {},
    element("h2", {}, runLetter(position), label),
    breakdown(clauses, markings[position], {}),
    facts([
      ["Run", EXIT_CODES.get(run.exit_code) ?? `exit ${run.exit_code}`],
      ...run.objections.map((objection) => ["Objection", objection]),
      ["Scope", scope.filter(Boolean).join(" · ")],
      ["Identity", run.target_identity],
      ["Made with", making.filter(Boolean).join(" · ")],
    ]),
    run.diagnosis && disclosure("details.item", "The target could not be judged", () => evidence(run.diagnosis), true),
    folded("kit fault", run.kit_faults, verbatim),
    folded("expected failure", run.expected_failures, ({ requirement, test, reason }) =>
      facts([["Clause", idLink(requirement)], ["Test", element("span.id", {}, test)], ["Reason", reason]])),
    folded("dropped clause", unknown, (result) => element("p", {}, badge(result.verdict), " ", element("span.id", {}, result.id), " ", result.statement)));
}

function profileTable() {
  const rows = content.profiles.filter((profile) => byProfile.has(profile)).map((profile) => {
    const group = byProfile.get(profile);
    const cells = markings.map((marking) => {
      const standing = marking.column?.run.profiles[profile]?.standing;
      return element("div.standing", {}, standing && element("span", {}, badge(standing)), breakdown(group, marking, { profile }));
    });
    return [link("clauses", { profile }, profile), group.length, ...cells];
  });
  const node = table(["Profile", "Clauses", ...markingLabels()], rows);
  node.classList.add("groups");
  return node;
}

function attention() {
  const differing = matching({ verdict: "differs" }).length;
  const failing = clauses.filter((clause) => verdictsOf(clause).some((name) => toneOf(name) === "bad"));
  return [
    differing > 0 && element("p", {}, link("clauses", { verdict: "differs" }, `The runs differ on ${counted(differing, "clause")}`)),
    failing.length > 0 && [element("h2", {}, "Failed or blocked"), clauseList(failing.slice(0, ATTENTION_SHOWN))],
    failing.length > ATTENTION_SHOWN && element("p.muted", {}, `And ${failing.length - ATTENTION_SHOWN} more: each count above links to its clauses.`),
  ];
}
