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
  const [build, usualTab] = VIEWS.get(view) ?? [];
  const missing = () => heading("Not found", ["This page has nothing at ", element("code", {}, location.hash), "."]);
  main.replaceChildren(...present([build?.(parameters) ?? missing()]));

  const tab = view === "file" && byTestFile.has(parameters.name) ? "tests" : usualTab;
  for (const each of document.querySelectorAll("header nav a")) {
    each.ariaCurrent = each.hash === `#/${tab}` ? "page" : null;
  }
  document.title = `${main.querySelector("h1")?.textContent} · Contextful conformance`;
  search.value = parameters.q ?? "";
  return parameters;
}

/** Draw the view, and take the eye and the keyboard to what the address names. */
function arrive(event) {
  const { at } = draw();
  const anchors = [...main.querySelectorAll("[data-anchor]")].filter((each) => each.dataset.anchor === at);
  // An operation's heading wins over a group or a title of the same name.
  const sought = anchors.find((each) => each.matches("h2")) ?? anchors[0] ?? main.querySelector(".sought");
  if (sought) {
    const focused = sought.querySelector("summary") ?? Object.assign(sought, { tabIndex: -1 });
    focused.focus({ preventScroll: true });
    sought.scrollIntoView({ block: sought.matches(".sought") ? "center" : "start" });
  } else if (event) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function step(direction) {
  const cards = [...main.querySelectorAll(".clause")];
  const current = cards.indexOf(document.activeElement.closest(".clause"));
  const inSight = () => cards.find((card) => card.getBoundingClientRect().top > 0);
  (current < 0 ? inSight() : cards[current + direction])?.querySelector("summary").focus();
}

const KEYS = new Map([["/", () => search.select()], ["j", () => step(1)], ["k", () => step(-1)]]);

addEventListener("keydown", (event) => {
  if (event.target === search && ["Enter", "Escape"].includes(event.key)) {
    event.preventDefault();
    (main.querySelector(".clause > summary") ?? main).focus();
  }
  const typing = event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey;
  if (typing || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
});

search.addEventListener("input", () => {
  const [view, parameters] = route();
  // One search is one step of history, however many keys it took.
  if (view === "clauses") history.replaceState(null, "", address(view, { ...parameters, q: search.value }));
  else history.pushState(null, "", address("clauses", { q: search.value }));
  draw();
  scrollTo(0, 0);
});

document.getElementById("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});
document.getElementById("skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", arrive);
arrive();
