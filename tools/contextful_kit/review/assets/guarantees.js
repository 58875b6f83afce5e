// The table of guarantees by paths by states, two at a time, with each run's outcomes.

const AXES = ["guarantees", "paths", "states"];
const GRIDS = [["guarantees", "paths"], ["guarantees", "states"], ["paths", "states"]];
const aboutEntry = new Map(AXES.flatMap((axis) => Object.entries(content.table[axis])));
const whyNot = new Map(Object.entries(content.table.cannot));
const pairOf = (one, other) => [one, other].sort().join(",");

/** A run's cases by each pair of their three entries, which a case's name holds in brackets. */
function casesByPair(column) {
  const cases = clauses.flatMap((clause) =>
    casesOf(column, clause)
      .filter((each) => each.name.startsWith("test_guarantees.py::"))
      .map((each) => ({ ...each, clause })));
  return index(cases, ({ name }) => {
    const entries = name.replace(/^[^[]*\[|\]$/g, "").replace(/^(stdio|http)-(?=.*,)|-(stdio|http)$/g, "").split(",");
    return entries.map((entry, position) => pairOf(entry, entries[(position + 1) % entries.length]));
  });
}

function caseVerdict({ outcome, advisory, clause }) {
  const verdict = outcome === "kit-fault" ? "not-run" : ALIKE.get(outcome) ?? outcome;
  return toneOf(verdict) === "bad" && (advisory || !clause.binding) ? "advisory" : verdict;
}

/** The worst verdict among a pair's cases. A pass needs every case that was claimed to have run. */
function cellVerdict(cases) {
  const verdicts = cases.map(caseVerdict).sort(byUrgency);
  return (verdicts[0] === "pass" && verdicts.includes("not-run") ? "not-run" : verdicts[0]) ?? "not-run";
}

function gridCell(row, column, cases, parameters) {
  const reason = whyNot.get(pairOf(row, column));
  const verdict = cellVerdict(cases);
  const [tone, sign] = reason ? ["open", ""] : lookOf(verdict);
  const label = `${row}, ${column}: ${reason ? `cannot occur. ${reason}` : verdict}`;
  const href = address("guarantees", { ...parameters, row, column, at: "cell" });
  return element("td", { "data-tone": !reason && tone }, element("a", { href, title: label, "aria-label": label }, sign));
}

function cellPart(row, column, cases) {
  const reason = whyNot.get(pairOf(row, column));
  const byClause = [...index(cases, (each) => [each.clause.id])];
  return element("section.card", { "data-anchor": "cell" },
    element("h2", {}, `${row}, ${column}`),
    facts([[row, aboutEntry.get(row)], [column, aboutEntry.get(column)], ["Cannot occur", reason]]),
    byClause.map(([id, own]) => [element("p", {}, idLink(id)), caseList(own)]),
    !reason && !cases.length && muted("This run has no case for the pair."));
}

function guaranteesView({ grid = "0", run = "A", row, column }) {
  if (!GRIDS[grid]) return null;
  const [rows, heads] = GRIDS[grid].map((axis) => Object.keys(content.table[axis]));
  const shown = columns.find((each) => each.letter === run);
  const cases = shown ? casesByPair(shown) : new Map();
  const casesAt = (one, other) => cases.get(pairOf(one, other)) ?? [];
  const choice = (parameters, text, isCurrent) =>
    element("a", { href: address("guarantees", { grid, run, ...parameters }), "aria-current": isCurrent && "true" }, text);
  const head = element("tr", {}, element("td"), heads.map((name) => element("th", { scope: "col", title: aboutEntry.get(name) }, element("span", {}, name))));
  const body = rows.map((name) =>
    element("tr", {}, element("th", { scope: "row", title: aboutEntry.get(name) }, name), heads.map((other) => gridCell(name, other, casesAt(name, other), { grid, run }))));
  return [
    heading("Guarantees", "Each guarantee is checked on each path and in each state. A cell shows the worst of its cases; an empty one cannot occur."),
    element("nav", { "aria-label": "Tables" }, GRIDS.map((axes, position) => choice({ grid: `${position}` }, axes.join(" by "), position === Number(grid)))),
    columns.length > 1 && element("nav", { "aria-label": "Runs" }, columns.map((each) => choice({ run: each.letter }, runName(each), each === shown))),
    element("p.key", {}, ["pass", "fail", "blocked", "advisory", "not-claimed", "not-run"].map((name) => badge(name))),
    aboutEntry.has(row) && aboutEntry.has(column) && cellPart(row, column, casesAt(row, column)),
    element("div.scrolls", {}, element("table.grid", {}, element("thead", {}, head), element("tbody", {}, body))),
  ];
}
