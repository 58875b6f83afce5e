// Python source with line numbers, a little colour, and a link on each clause ID.

const PYTHON = new RegExp(
  [
    /(?<comment>#.*)/,
    /(?<string>"""(?:\\[^]|[^\\])*?"""|'''(?:\\[^]|[^\\])*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')/,
    /\b(?<keyword>and|as|assert|async|await|class|def|elif|else|except|finally|for|from|if|import|in|is|lambda|not|or|raise|return|try|while|with|yield|None|True|False)\b/,
    /\w+|\s+|[^]/,
  ].map((part) => part.source).join("|"),
  "g",
);
const CLAUSE_ID = /([a-z0-9-]+(?:\.[a-z0-9-]+){2})/;
const tokenized = new Map();

/** A file's lines, each a list of [kind, text]. The whole is read, as strings may span lines. */
function tokenLines(file) {
  if (!tokenized.has(file)) {
    const lines = [[]];
    for (const match of fileTexts.get(file).trimEnd().matchAll(PYTHON)) {
      const kind = Object.keys(match.groups).find((name) => match.groups[name]);
      match[0].split("\n").forEach((text, position) => {
        if (position) lines.push([]);
        lines.at(-1).push([kind, text]);
      });
    }
    tokenized.set(file, lines);
  }
  return tokenized.get(file);
}

function token([kind, text]) {
  if (!kind) return text;
  const parts = text.split(CLAUSE_ID).map((part) => (clauseById.has(part) ? idLink(part) : part));
  return element(`span.${kind}`, {}, parts);
}

const listing = (lines) => element("pre.listing", { tabindex: 0 }, element("code", {}, lines));

function sourceLines(file, marked, [first, last] = [1, Infinity]) {
  const lines = tokenLines(file).slice(first - 1, last).map((tokens, offset) => {
    const number = first + offset;
    return element(marked.includes(number) ? "span.line.marked" : "span.line", { "data-line": number }, tokens.map(token), "\n");
  });
  return listing(lines);
}

function difference({ removed, added }) {
  const lines = (texts, kind, sign) => texts.map((text) => element(`span.line.${kind}`, { "data-line": sign }, text, "\n"));
  return listing([lines(removed, "removed", "−"), lines(added, "added", "+")]);
}

const placeLink = ({ file, line }) => element("a.id", { href: address("file", { name: file, line }) }, `${file}:${line}`);
