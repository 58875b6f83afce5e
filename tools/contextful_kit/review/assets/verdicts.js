// How verdicts look. Colour never stands alone: each has a sign and its name.

// From the most to the least in need of attention: [tone, sign, meaning].
const VERDICTS = new Map([
  ["fail", ["bad", "✕", "a binding check failed"]],
  ["blocked", ["bad", "⊘", "a set-up step failed or is missing"]],
  ["advisory", ["warning", "!", "only an advisory check failed"]],
  ["reworded", ["warning", "≠", "the run judged another wording of the clause"]],
  ["pass", ["good", "✓", "every binding check passed"]],
  ["advisory pass", ["slight", "✓", "passed, but the clause is advisory and could fail only a strict run"]],
  ["tested", ["vouched", "●", "the suite has a check for it"]],
  ["attested", ["vouched", "✎", "the implementer vouches for it; no check ran"]],
  ["untested", ["open", "○", "the suite has no check for it"]],
  ["not-run", ["open", "○", "left out of the run"]],
  ["absent", ["open", "○", "not in the spec that the run used"]],
  ["inspection", ["aside", "◇", "only the source can show it"]],
  ["not-claimed", ["aside", "–", "needs a profile or a transport that the target does not claim"]],
  ["not-applicable", ["aside", "–", "outside the kit's scope"]],
]);
// The outcomes of single cases and the standings of profiles borrow the look of a verdict.
const ALIKE = new Map([
  ["passed", "pass"], ["conforms", "pass"],
  ["wrong-answer", "fail"], ["target-broke", "fail"], ["does not conform", "fail"],
  ["kit-fault", "advisory"], ["partial", "advisory"], ["conforms except", "advisory"],
  ["not claimed", "not-claimed"],
]);

const lookOf = (name) => VERDICTS.get(ALIKE.get(name) ?? name) ?? ["open", "○"];
const toneOf = (name) => lookOf(name)[0];
const byUrgency = (one, other) => [...VERDICTS.keys()].indexOf(one) - [...VERDICTS.keys()].indexOf(other);
const runLetter = (column) => letterOf(column) && element("b.letter", {}, column.letter);
const runName = (column) => [runLetter(column), element("span.name", { title: column.run.target }, column.name)];

function badge(name, prefix) {
  const [tone, sign] = lookOf(name);
  const attributes = { "data-tone": tone, title: VERDICTS.get(name)?.[2] };
  return element("span.badge", attributes, prefix, element("span", { "aria-hidden": "true" }, sign), name);
}

const shownAs = (verdict, clause) => (verdict === "pass" && !clause.binding ? "advisory pass" : verdict);

const badges = (clause) =>
  element("span.badges", {}, markings.map((marking) => badge(shownAs(marking.of(clause), clause), runLetter(marking.column))));

/** [verdict, count] pairs, most urgent first. */
function tally(group, marking) {
  const counts = [...index(group, (clause) => [marking.of(clause)])].map(([name, members]) => [name, members.length]);
  return counts.sort(([one], [other]) => byUrgency(one, other));
}

function bar(group, marking) {
  const counts = tally(group, marking);
  const label = counts.map(([name, count]) => `${count} ${name}`).join(", ");
  const segments = counts.map(([name, count]) => {
    const segment = element("span", { "data-tone": toneOf(name) });
    segment.style.flexGrow = count;
    return segment;
  });
  return element("span.bar", { role: "img", "aria-label": label, title: label }, segments);
}

/** A bar over its counts, which link to their clauses if `filter` selects the group. */
function breakdown(group, marking, filter) {
  const count = (text, selection) => {
    const href = filter && address("clauses", { ...filter, ...selection, run: letterOf(marking.column) });
    return element(filter ? "a" : "span", { href, "data-tone": toneOf(selection.verdict) }, text);
  };
  const advisory = group.filter((clause) => !clause.binding && marking.of(clause) === "pass").length;
  const counts = tally(group, marking).map(([verdict, number]) =>
    element("span", {},
      count(`${number} ${verdict}`, { verdict }),
      verdict === "pass" && advisory > 0 && [" ", count(`(${advisory} of them advisory)`, { verdict, force: "advisory" })]));
  return element("div.breakdown", {}, bar(group, marking), element("span.counts", {}, counts));
}

const markingLabels = () => markings.map(({ column }) => (column ? runName(column) : "Coverage"));

/** A table with a row for each [label, clauses, filter], and a column for each run. */
function groupTable(title, rows) {
  const cells = rows.map(([label, group, filter]) => [
    label, group.length, ...markings.map((marking) => group.length > 0 && breakdown(group, marking, filter)),
  ]);
  const node = table([title, "Clauses", ...markingLabels()], cells);
  node.classList.add("groups");
  return node;
}

/** Which letter is which run. */
const runKey = () => columns.length > 1 && element("p.key", {}, markingLabels().map((label) => element("span", {}, label)));
