// The embedded content, indexed in both directions.

const content = JSON.parse(document.getElementById("content").textContent);
const { clauses, columns } = content;
const clauseById = new Map(clauses.map((clause) => [clause.id, clause]));
const operationFiles = new Map(Object.entries(content.operations));
const sourceTitles = new Map(Object.entries(content.sources));
const fileTexts = new Map(Object.entries(content.files));

/** Map each key that `keysOf` gives to the items that gave it. */
function index(items, keysOf) {
  const groups = new Map();
  for (const item of items) {
    for (const key of new Set(keysOf(item))) {
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(item);
    }
  }
  return groups;
}

const byProfile = index(clauses, (clause) => [clause.profile]);
const byOperation = index(clauses, (clause) => [clause.operation]);
const bySource = index(clauses, (clause) => [clause.source]);
const byTest = index(clauses, (clause) => clause.tests.map((test) => test.name));
const byTestFile = index(clauses, (clause) => clause.tests.map((test) => test.file));
const byCodeFile = index(clauses, (clause) => clause.tags.map((tag) => tag.file));

const verdictsOf = (clause) => columns.map((column) => column.results[clause.id].verdict);
const testOf = (testCase) => testCase.name.split("[")[0];

/** How far the kit itself covers a clause, which is all that there is to colour without a run. */
function coverageOf(clause) {
  if (clause.observed === "inspection" || clause.observed === "not-applicable") return clause.observed;
  return clause.tests.length ? "tested" : "untested";
}

/** One way of marking clauses for each run; with no run, one for coverage. */
const markings = columns.length
  ? columns.map((column) => ({ column, label: column.label, of: (clause) => column.results[clause.id].verdict }))
  : [{ label: "Coverage", of: coverageOf }];

const marksOf = (clause) => markings.map((marking) => marking.of(clause));

function searchable(clause) {
  const places = [...clause.tests.map((test) => test.name), ...clause.tags.map((tag) => tag.file)];
  return [clause.id, clause.words, clause.source, ...places].join(" ").replaceAll("`", "").toLowerCase();
}

const FILTERS = {
  q: (clause, text) => {
    clause.searchable ??= searchable(clause);
    return text.toLowerCase().split(/\s+/).every((word) => clause.searchable.includes(word));
  },
  verdict: (clause, verdict) =>
    verdict === "differs" ? new Set(verdictsOf(clause)).size > 1 : marksOf(clause).includes(verdict),
  profile: (clause, profile) => clause.profile === profile,
  operation: (clause, operation) => clause.operation === operation,
  force: (clause, force) => clause.binding === (force === "binding"),
  observed: (clause, observed) => clause.observed === observed,
};

function matching(parameters) {
  const active = Object.keys(FILTERS).filter((name) => parameters[name]);
  return clauses.filter((clause) => active.every((name) => FILTERS[name](clause, parameters[name])));
}
