// The address decides the view: `#read.guard.table-function`, or `#/view?name=value`.

// For each view, what draws it and the tab that it is under. A view gives null for a bad address.
const VIEWS = new Map([
  ["", [overviewView, ""]],
  ["spec", [specView, "spec"]],
  ["clauses", [clausesView, "clauses"]],
  ["guarantees", [guaranteesView, "guarantees"]],
  ["tests", [testsView, "tests"]],
  ["test", [testView, "tests"]],
  ["code", [codeView, "code"]],
  ["file", [fileView, "code"]],
  ["sources", [sourcesView, "sources"]],
  ["source", [sourceView, "sources"]],
]);
const main = document.querySelector("main");
const search = document.getElementById("search");

function route() {
  const fragment = location.hash.slice(1) || "/";
  if (!fragment.startsWith("/")) {
    const place = placeOf(fragment);
    return place ? ["spec", place] : [null, {}];
  }
  const [view, ...query] = fragment.slice(1).split("?");
  return [view, Object.fromEntries(new URLSearchParams(query.join("?")))];
}

function draw() {
  const [view, parameters] = route();
  const [build] = VIEWS.get(view) ?? [];
  const missing = () => heading("Not found", ["This page has nothing at ", element("code", {}, location.hash), "."]);
  show(present([build?.(parameters) ?? missing()]));
}

function show(nodes) {
  main.replaceChildren(...nodes);
  const [view, parameters] = route();
  const tab = view === "file" && byTestFile.has(parameters.name) ? "tests" : VIEWS.get(view)?.[1];
  for (const each of document.querySelectorAll("header nav a")) {
    each.ariaCurrent = each.hash === `#/${tab}` ? "page" : null;
  }
  document.title = `${main.querySelector("h1")?.textContent} · Contextful conformance`;
  search.value = parameters.q ?? "";
}

/** Take the eye and the keyboard to what the address names, and say whether it names anything. */
function seek() {
  const [, { at }] = route();
  const anchors = [...main.querySelectorAll("[data-anchor]")].filter((each) => each.dataset.anchor === at);
  // An operation's heading wins over a group or a title of the same name.
  const sought = anchors.find((each) => each.matches("h2")) ?? anchors[0] ?? main.querySelector(".sought");
  if (!sought) return false;
  if (sought.matches(".clause")) reveal(sought);
  const focused = sought.querySelector("summary") ?? Object.assign(sought, { tabIndex: -1 });
  focused.focus({ preventScroll: true });
  sought.scrollIntoView({ block: sought.matches(".sought") ? "center" : "start" });
  return true;
}

// Each step of history keeps its own elements, so Back finds all that was open as it was left.
const STEPS_KEPT = 30;
const earlierSteps = new Map();
let currentStep;

/** Put the shown view by, and take up the step of history that the browser is now at. */
function changeStep() {
  if (currentStep) earlierSteps.set(currentStep, { nodes: [...main.childNodes], top: scrollY, focused: document.activeElement });
  if (earlierSteps.size > STEPS_KEPT) earlierSteps.delete(earlierSteps.keys().next().value);
  currentStep = history.state ?? Math.random();
  history.replaceState(currentStep, "");
  const kept = earlierSteps.get(currentStep);
  earlierSteps.delete(currentStep);
  return kept;
}

function arrive(event) {
  const kept = changeStep();
  if (kept) {
    show(kept.nodes);
    kept.focused.focus({ preventScroll: true });
    scrollTo(0, kept.top);
    return;
  }
  draw();
  if (!seek() && event) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

/** The address names the clause that was opened last, of those that are still open. */
function follow({ target: card }) {
  if (!card.matches(".clause")) return;
  const [view, parameters] = route();
  if (!card.open && card.dataset.anchor !== parameters.at) return;
  const at = (card.open ? card : main.querySelector(".clause[open]"))?.dataset.anchor;
  readdress(view === "spec" && at ? `#${at}` : address(view, { ...parameters, at }));
}

history.scrollRestoration = "manual";
addEventListener("popstate", arrive);
main.addEventListener("toggle", follow, { capture: true });
