// The cases of a check as a run reports them. All of this text may be a target's, and stays text.

const casesOf = (column, clause) => column.results[clause.id].tests ?? [];
const hasFailed = (testCase) => toneOf(testCase.outcome) === "bad";

/** The case to open, in every run, so that a wrong answer stands beside a right one. */
function firstFailure(cases) {
  const failed = cases.filter(hasFailed);
  return (failed.find((each) => !each.advisory) ?? failed[0])?.name;
}

/** For each case's name, the runs in which it failed, with what it asked there. */
const failuresByName = index(
  columns.flatMap((column) => clauses.flatMap((clause) => casesOf(column, clause).filter(hasFailed).map((each) => ({ ...each, column })))),
  (failure) => [failure.name],
);

/** The case named `opened` comes first, then failures. Cases that ended alike fold away unless they are few. */
function caseList(cases, opened = firstFailure(cases)) {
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
    testCase.advisory && element("span.tag", { title: meaningOf(testCase.advisory) }, `advisory: ${testCase.advisory}`),
  ];
  const body = () => {
    const failure = testCase.outcome === "passed" && failuresByName.get(testCase.name)?.[0];
    if (failure?.exchanges) return sameRequests(testCase, failure);
    const list = evidence(testCase);
    return list.children.length ? list : element("p.muted", {}, "The report holds no exchange for this case.");
  };
  return disclosure("details.item", summary, body, open);
}

/** What a passing case got for each request that another run's failure shows. */
function sameRequests({ exchanges = [] }, failure) {
  const pairs = failure.exchanges.flatMap((asked, position) => {
    const label = numbered("Sent", position, failure.exchanges);
    // A check may ask the same before and after a change, and a report cannot tell which time failed.
    const same = exchanges.filter((each) => isSameRequest(each.sent, asked.sent));
    if (!same.length) return [[label, muted("The report does not hold this request. Of a passing case, a run keeps the last exchange, or more under --only.")]];
    return [[label, verbatim(same[0].sent)], ...same.map((each, time) => [numbered("Answer", time, same), verbatim(each.answer)])];
  });
  const others = exchanges.filter((each) => !failure.exchanges.some((asked) => isSameRequest(each.sent, asked.sent)));
  const title = `${counted(others.length, "other request")} of this case`;
  return [
    element("p.caption", {}, `What this run got for the same ${failure.exchanges.length > 1 ? "requests" : "request"} as run ${failure.column.letter}:`),
    facts(pairs),
    others.length > 0 && disclosure("details.item", title, () => facts(others.flatMap((each) => dialogue("Sent", each)))),
  ];
}

// What differs between two sendings of one request: its number, its credential, its port and its folder.
const INCIDENTAL = /(?<="jsonrpc": ?"2\.0", ?"id": ?)\d+|(?<=\[redacted\])=+|(?<=content-length: |127\.0\.0\.1:)\d+|contextful-\w{8}\/\d+-/gi;
const ELISION = / \[\d+ characters left out\] /;

/** A long request is kept without its middle, and then what remains of both must agree. */
function isSameRequest(...requests) {
  const [one, other] = requests.map((text) => text.replace(INCIDENTAL, "").split(ELISION));
  if (one.length === 1 && other.length === 1) return one[0] === other[0];
  const agree = (a, b, test) => a[test](b) || b[test](a);
  return agree(one[0], other[0], "startsWith") && agree(one.at(-1), other.at(-1), "endsWith");
}

const numbered = (label, position, all) => (all.length > 1 ? `${label} ${position + 1} of ${all.length}` : label);
const dialogue = (label, { sent, answer }) => [[label, verbatim(sent)], ["Answer", verbatim(answer)]];

function evidence({ cause, check, difference, expected, received, values, optional_set_up, exchanges = [], process, stderr, reproduction }) {
  const texts = (...fields) => fields.map(([label, text]) => [label, verbatim(text)]);
  return facts([
    ...texts(["Cause", cause], ["Differs", difference], ["Expected", expected], ["Received", received], ["Check", check], ["Where", values]),
    ["Note", optional_set_up && `This check would be advisory had the target refused an optional set-up: ${optional_set_up}.`],
    ...exchanges.flatMap((each, position) => dialogue(numbered("Sent", position, exchanges), each)),
    ...texts(["Process", process], ["Stderr", stderr]),
    ["Replay", copyable(reproduction, "the replay script's path")],
  ]);
}

/** Text from a run. Compact JSON has no spaces to wrap at, and a long text scrolls by keyboard. */
const verbatim = (text) =>
  text && element(text.includes('":"') ? "pre.verbatim.json" : "pre.verbatim", { tabindex: text.length > 600 && 0 }, text);

function copyable(text, what) {
  if (!text) return null;
  const shown = verbatim(text);
  const button = element("button", { type: "button", "aria-label": `Copy ${what}` }, "Copy");
  const status = element("span.caption", { role: "status" });
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text);
      status.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(shown);
      status.textContent = "Selected: press Ctrl+C or ⌘C";
    }
  });
  button.addEventListener("blur", () => status.replaceChildren());
  return element("div.copyable", {}, shown, button, status);
}
