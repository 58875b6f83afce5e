// The embedded content, indexed in both directions.

const LONGEST_NAME = 32;
const JUDGED = new Set(["pass", "fail", "blocked", "advisory"]);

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

/** A command with its paths cut to their last parts, and its middle left out if it is still long. */
function shortName(target) {
  if (target.length <= LONGEST_NAME) return target;
  const words = target.split(/\s+/).map((word) => word.match(/:\/\/([^/]+)/)?.[1] ?? word.replace(/^.*[/\\](?=.)|["']/g, ""));
  const name = words.join(" ");
  return name.length <= LONGEST_NAME ? name : `${name.slice(0, 10)}…${name.slice(11 - LONGEST_NAME)}`;
}

for (const [position, column] of columns.entries()) {
  column.letter = String.fromCharCode(65 + position);
  column.name = shortName(column.run.target);
}

/** One way of marking clauses for each run; with no run, one for coverage. */
const markings = columns.length
  ? columns.map((column) => ({ column, of: (clause) => column.results[clause.id].verdict }))
  : [{ of: coverageOf }];

const marksOf = (clause) => markings.map((marking) => marking.of(clause));

/** The letter by which an address names a run, where there is more than one. */
const letterOf = (column) => columns.length > 1 && column.letter;

/** What a source such as `earlier revision` or `decision some-slug` means, and its force. */
const sourceKinds = new Map(Object.entries(content.kinds_of_source));
const kindOf = (source) => (sourceKinds.has(source) ? source : source.split(" ")[0]);
const meaningOf = (source) => sourceKinds.get(kindOf(source))?.meaning;
const forceOf = (clause) => (clause.binding ? "binding" : "advisory");
