// The clauses in the spec's own order and prose, and as a filtered list.

function specView({ file = content.documents[0].name }) {
  const chosen = content.documents.find((each) => each.name === file);
  if (!chosen) return null;
  const blocks = chosen.blocks.map(({ html, clause }) =>
    clause ? clauseCard(clauseById.get(clause)) : specMarkup(html));
  const article = element("article", {}, blocks);
  article.querySelector("h1")?.after(...present([runKey()]));
  for (const wide of article.querySelectorAll("table")) {
    const frame = element("div.scrolls");
    wide.replaceWith(frame);
    frame.append(wide);
  }
  const narrow = matchMedia("(max-width: 800px)").matches;
  return element("div.reading", {}, disclosure("details.contents", "Contents", () => contents(chosen), !narrow), article);
}

function contents(chosen) {
  const entries = content.documents.map((each) => {
    const operations = [...byOperation].filter(([operation]) => operationFiles.get(operation) === each.name);
    const current = each === chosen;
    return [
      element("a", { href: address("spec", { file: each.name }), "aria-current": current && "page" }, each.title),
      current && operations.map(([operation, group]) =>
        element("a.operation", { href: `#${operation}` }, operation, markings.map((marking) => bar(group, marking)))),
    ];
  });
  return element("nav", { "aria-label": "Contents" }, entries);
}

/** Where a clause or an operation stands in the spec, as the parameters of `specView`. */
function placeOf(id) {
  if (clauseById.has(id)) return { file: operationFiles.get(clauseById.get(id).operation), at: id };
  return operationFiles.has(id) ? { file: operationFiles.get(id), at: id.split(".")[1] } : null;
}

function clausesView(parameters) {
  const choices = {
    verdict: [...(columns.length > 1 ? ["differs"] : []), ...marksInUse()],
    ...(columns.length > 1 && { run: columns.map(letterOf) }),
    profile: content.profiles,
    operation: [...byOperation.keys()].sort(),
    force: ["binding", "advisory"],
    observed: [...new Set(clauses.map((clause) => clause.observed))],
  };
  const status = element("p.muted", { role: "status" });
  const list = element("div");
  const refresh = () => {
    const found = matching(parameters);
    status.replaceChildren(...present([`${found.length} of ${counted(clauses.length, "clause")}. `, shortfall(parameters, found)]));
    list.replaceChildren(...present(clauseList(found)));
  };
  const filters = Object.entries(choices).map(([name, values]) => {
    const options = [...new Set([...values, parameters[name]])].filter(Boolean).map((value) =>
      element("option", { value, selected: value === parameters[name] }, value));
    const select = element("select", { name }, element("option", { value: "" }, "any"), options);
    select.addEventListener("change", () => {
      parameters[name] = select.value;
      readdress(address("clauses", { ...parameters, at: null }));
      refresh();
    });
    return element("label", {}, name, select);
  });
  refresh();
  return [heading("Clauses"), element("div.filters", {}, filters, link("clauses", {}, "Clear")), status, list];
}
