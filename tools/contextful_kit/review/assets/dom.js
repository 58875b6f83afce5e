// Building elements. A string child always becomes a text node, whatever it holds.

/** `element("a.id", {href}, "text")`. Children may be nested lists; false and null are skipped. */
function element(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((each) => each || each === 0);

/** The only way in for markup, which is made from the spec and never from a report. */
function specMarkup(html) {
  const template = document.createElement("template");
  template.innerHTML = html ?? "";
  return template.content;
}

/** A disclosure whose body is built when it first opens. */
function disclosure(selector, summary, body, open = false) {
  const node = element(selector, { open }, element("summary", {}, summary));
  const fill = () => node.append(...present([body()]));
  if (open) fill();
  else node.addEventListener("toggle", fill, { once: true });
  return node;
}

/** Open a disclosure, and have its body now: the browser's own event comes later. */
function reveal(details) {
  details.open = true;
  details.dispatchEvent(new Event("toggle"));
}

/** A description list of the [term, description] pairs that have a description. */
function facts(pairs) {
  const rows = pairs.filter(([, value]) => present([value]).length);
  return element("dl", {}, rows.map(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]));
}

function table(headings, rows) {
  const head = element("tr", {}, headings.map((text) => element("th", { scope: "col" }, text)));
  const body = rows.map((cells) => element("tr", {}, cells.map((cell) => element("td", {}, cell))));
  return element("div.scrolls", {}, element("table", {}, element("thead", {}, head), element("tbody", {}, body)));
}

function address(view, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return `#/${view}${query.size ? `?${query}` : ""}`;
}

/** Change the address of the view that is shown, with no new step of history. */
const readdress = (fragment) => history.replaceState(history.state, "", fragment);

const link = (view, parameters, ...text) => element("a", { href: address(view, parameters) }, text);
const idLink = (id, text = id) => element("a.id", { href: `#${id}` }, text);
const muted = (...text) => element("span.muted", {}, text);
const heading = (title, lede) => [element("h1", {}, title), lede && element("p.lede", {}, lede)];
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
