// The first view: each run's verdict, what failed, then verdicts by profile and by operation.

const FAILURES_SHOWN = 20;

function overviewView() {
  const operations = [...byOperation].map(([operation, group]) => [idLink(operation), group, { operation }]);
  return [
    columns.length ? element("div.runs", {}, columns.map(runCard)) : heading("The read contract", "The spec and its links, with no run."),
    comparison(),
    failures(),
    element("h2", {}, "By profile"),
    profileTable(),
    element("h2", {}, "By operation"),
    groupTable("Operation", operations),
    key(),
    element("p.caption", {}, aboutTheKit()),
  ];
}

const marksInUse = () => [...new Set(clauses.flatMap(marksOf))].sort(byUrgency);

function key() {
  const shown = new Set(clauses.flatMap((clause) => marksOf(clause).map((name) => shownAs(name, clause))));
  return [
    element("h2", {}, "Key"),
    facts([...shown].sort(byUrgency).map((name) => [badge(name), VERDICTS.get(name)?.[2] ?? "unknown to this kit"])),
    element("p", {}, "A clause's source decides whether it binds. An advisory one can fail only the reference and a strict run."),
    facts([...sourceKinds].map(([kind, { meaning, force }]) => [kind, [meaning, muted(` · ${force}`)]])),
  ];
}

function aboutTheKit() {
  const count = (has) => clauses.filter(has).length;
  return `This page was made by contextful-kit ${content.kit_version}. Whatever a run chose, that kit has ${counted(clauses.length, "clause")}: ` +
    `${count((clause) => clause.tests.length)} with a test, ${count((clause) => clause.tags.length)} tagged in the reference ` +
    `and ${count((clause) => clause.killed)} with a killed mutant on record.`;
}

/** Green is for a run that passed, and left no profile that it claims in doubt. */
function runTone({ exit_code, profiles }) {
  if (exit_code !== 0) return "bad";
  const standings = Object.values(profiles).map(({ standing }) => standing).filter((standing) => standing !== "not claimed");
  return standings.every((standing) => standing === "conforms") ? "good" : "warning";
}

/** A report of spec 0.1.0 has no conclusion, but it has the summary's lines above that. */
function standingsOf({ exit_code, profiles }) {
  const judged = Object.entries(profiles).filter(([, { standing }]) => !["not run", "not claimed"].includes(standing));
  if (exit_code === 2 || !judged.length) return "No verdict.";
  const sentences = [...index(judged, ([, { standing }]) => [standing])].map(([standing, alike]) =>
    `${standing.charAt(0).toUpperCase()}${standing.slice(1)}: ${alike.map(([profile]) => profile).join(", ")}.`);
  return sentences.join(" ");
}

function runCard(column, position) {
  const { run, unknown } = column;
  const judged = clauses.filter((clause) => {
    const { verdict, former_verdict } = column.results[clause.id];
    return JUDGED.has(former_verdict ?? verdict);
  });
  const shard = run.shard && `shard ${run.shard.number}/${run.shard.count}`;
  const scope = [run.only.length && `only ${run.only.join(", ")}`, run.quick && "quick", run.strict && "strict", run.transport, shard];
  const spec = run.spec.version && `spec ${run.spec.version} (${run.spec.digest?.slice(0, 12)})`;
  const making = [`kit ${run.kit_version}`, spec, run.seed !== null && `seed ${run.seed}`];
  const folded = (noun, items, show) =>
    items.length > 0 && disclosure("details.item", counted(items.length, noun), () => items.map(show));
  return element("section.card.run", { "data-tone": runTone(run) },
    element("h1", {}, run.conclusion || standingsOf(run)),
    run.objections.map((objection) => element("p.objection", {}, objection)),
    element("p", {}, runName(column), muted(` · ${judged.length} of ${counted(clauses.length, "clause")} judged · exit status ${run.exit_code}`)),
    breakdown(clauses, markings[position], {}),
    run.diagnosis && disclosure("details.item", "The target could not be judged", () => evidence(run.diagnosis), true),
    disclosure("details.item", "About this run", () => facts([
      ["Target", verbatim(run.target)],
      ["Identity", run.target_identity],
      ["Scope", scope.filter(Boolean).join(" · ")],
      ["Made with", making.filter(Boolean).join(" · ")],
    ])),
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
  node.classList.add("groups", "profiles");
  return node;
}

function comparison() {
  if (columns.length < 2) return null;
  const shared = clauses.filter((clause) => verdictsOf(clause).filter((verdict) => JUDGED.has(verdict)).length > 1);
  const text = `The runs differ on ${shared.filter(differs).length} of the ${counted(shared.length, "clause")} that more than one judged`;
  return element("p", {}, link("clauses", { verdict: "differs" }, text));
}

/** The cases for which a clause counts against a run, as an advisory one does only in a strict run. */
function countedFailures(clause, column) {
  return casesOf(column, clause).filter((each) => hasFailed(each) && (column.run.strict || (clause.binding && !each.advisory)));
}

function failures() {
  const failing = clauses.filter((clause) => columns.some((column) => countedFailures(clause, column).length));
  const isExpected = (clause) => columns.every((column) =>
    countedFailures(clause, column).every(({ name }) => baselineEntries(clause, column).some((entry) => entry.test === name)));
  const section = (title, group) => group.length > 0 && [
    element("h2", {}, title),
    group.slice(0, FAILURES_SHOWN).map(clauseCard),
    group.length > FAILURES_SHOWN && element("p.muted", {}, `And ${group.length - FAILURES_SHOWN} more: each count above links to its clauses.`),
  ];
  return [
    section("Failed or blocked", failing.filter((clause) => !isExpected(clause))),
    section("Failed, as the baseline expects", failing.filter(isExpected)),
  ];
}
