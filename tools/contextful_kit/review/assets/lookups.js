// The other way round: from a test, a source file or one of upstream's decisions to its clauses.

function fileTable(groups) {
  const rows = [...groups.keys()].sort().map((name) =>
    [element("a.id", { href: address("file", { name }) }, name), groups.get(name)]);
  return groupTable("File", rows);
}

const testsView = () => [
  heading("Tests", `The suite has ${counted(byTest.size, "test")} in ${counted(byTestFile.size, "file")}. Each names the clauses that it checks.`),
  fileTable(byTestFile),
];

const codeView = () => [
  heading("Reference code", "Each file of the reference server, with the verdicts on the clauses that its lines are tagged with."),
  fileTable(byCodeFile),
];

function fileView({ name, line }) {
  if (!fileTexts.has(name)) return null;
  const group = byTestFile.get(name) ?? byCodeFile.get(name) ?? [];
  const claims = group.flatMap((clause) => [...clause.tests, ...clause.tags]).filter((claim) => claim.file === name);
  const tests = [...new Set(claims.sort((one, other) => one.line - other.line).map((claim) => claim.name))].filter(Boolean);
  const rows = tests.map((test) =>
    [element("a.id", { href: address("test", { name: test }) }, test.slice(name.length + 2)), byTest.get(test)]);
  const source = sourceLines(name, [Number(line), ...claims.map((claim) => claim.line)]);
  source.querySelector(`[data-line="${Number(line)}"]`)?.classList.add("sought");
  return [
    heading(name),
    rows.length > 0 && [
      element("h2", {}, "Tests"),
      element("p.caption", {}, "The bars are of each test's clauses. Open a test for its own outcomes."),
      groupTable("Test", rows),
    ],
    element("h2", {}, counted(group.length, "clause")),
    clauseList(group),
    element("h2", {}, "Source"),
    source,
  ];
}

function testView({ name }) {
  const group = byTest.get(name);
  if (!group) return null;
  const claims = group.map((clause) => clause.tests.find((test) => test.name === name));
  const casesByRun = columns.map((column) => {
    const cases = group.flatMap((clause) => casesOf(column, clause)).filter((each) => testOf(each) === name);
    return [...new Map(cases.map((each) => [each.name, each])).values()];
  });
  const opened = firstFailure(casesByRun.flat());
  const runs = columns.map((column, position) => part(runName(column), caseList(casesByRun[position], opened), "It did not run."));
  const [first] = claims;
  return [
    heading(name.slice(first.file.length + 2), placeLink(first)),
    sourceLines(first.file, claims.map((claim) => claim.line), first.span),
    element("div.runs", {}, runs),
    element("h2", {}, counted(group.length, "clause")),
    clauseList(group),
  ];
}

const aboutSource = (name) => `${meaningOf(name)} · ${sourceKinds.get(kindOf(name))?.force}`;

function sourcesView() {
  const row = (name) => [
    [link("source", { name }, sourceTitles.get(name) ?? name), sourceTitles.has(name) ? element("div.id.muted", {}, name.split(" ")[1]) : element("div.muted", {}, aboutSource(name))],
    bySource.get(name) ?? [],
  ];
  const cited = (kind) => [...sourceTitles.keys()].filter((name) => name.startsWith(`${kind} `)).map(row);
  return [
    heading("Decisions", "Where each clause comes from. Only what upstream has stated can fail an implementation."),
    groupTable("Decision", cited("decision")),
    element("h2", {}, "Upstream's guide"),
    groupTable("Section", cited("guide")),
    element("h2", {}, "Other sources"),
    groupTable("Source", [...bySource.keys()].filter((name) => !sourceTitles.has(name)).map(row)),
  ];
}

function sourceView({ name }) {
  if (!sourceTitles.has(name) && !bySource.has(name)) return null;
  const group = bySource.get(name) ?? [];
  return [heading(sourceTitles.get(name) ?? name, `${aboutSource(name)} · ${counted(group.length, "clause")}`), clauseList(group)];
}
