// The keyboard and the search box.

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
  if (view !== "clauses") {
    history.pushState(null, "");
    changeStep();
  }
  readdress(address("clauses", { ...(view === "clauses" && parameters), q: search.value, at: null }));
  draw();
  scrollTo(0, 0);
});

document.getElementById("skip").addEventListener("click", () => main.focus());
arrive();
