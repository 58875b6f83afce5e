// Which clauses a search and its filters leave.

const plain = (text) => text.toLowerCase().replace(/[`"'“”‘’]/g, "").replace(/[\s-]+/g, " ");

const searchable = new Map();

function wordsOf(clause) {
  if (!searchable.has(clause)) {
    const places = [...clause.tests.map((test) => test.name), ...clause.tags.map((tag) => tag.file)];
    searchable.set(clause, plain([clause.id, clause.words, clause.source, sourceTitles.get(clause.source), ...places].join(" ")));
  }
  return searchable.get(clause);
}

// A singular is found within most plurals, so only `y` needs the other direction.
const NUMBER_ENDINGS = [[/(?<=\w\w[^s])s$/, ""], [/(?<=ss|us|x|ch|sh)es$/, ""], [/(?<=\w\w)ies$/, "y"], [/(?<=\w\w)y$/, "ies"]];

/** Each word or quoted phrase of a search, with the spellings that count as it. */
function termsOf(search = "") {
  return [...search.matchAll(/["“]([^"”]*)["”]|\S+/g)].map(([typed, phrase]) => {
    if (phrase !== undefined) return { typed: phrase, spellings: [plain(phrase).trim()] };
    const word = plain(typed).replace(/[,;:.?!]+$/, "").trim();
    return { typed, spellings: [word, ...NUMBER_ENDINGS.map(([ending, other]) => word.replace(ending, other))] };
  });
}

const mentions = (clause, term) => term.spellings.some((spelling) => wordsOf(clause).includes(spelling));

/** A clause that one run did not judge is no disagreement. */
const differs = (clause) => new Set(verdictsOf(clause).filter((verdict) => JUDGED.has(verdict))).size > 1;

const FILTERS = {
  verdict: (clause, verdict, { run }) =>
    verdict === "differs"
      ? differs(clause)
      : markings.some((marking) => (!run || marking.column?.letter === run) && marking.of(clause) === verdict),
  profile: (clause, profile) => clause.profile === profile,
  operation: (clause, operation) => clause.operation === operation,
  force: (clause, force) => forceOf(clause) === force,
  observed: (clause, observed) => clause.observed === observed,
};

const activeFilters = (parameters) => Object.keys(FILTERS).filter((name) => parameters[name]);

function matching(parameters) {
  const [active, terms] = [activeFilters(parameters), termsOf(parameters.q)];
  return clauses.filter((clause) =>
    active.every((name) => FILTERS[name](clause, parameters[name], parameters)) && terms.every((term) => mentions(clause, term)));
}

/** Why a list is empty, or shorter than its search alone would make it. */
function shortfall(parameters, found) {
  const { q } = parameters;
  const terms = termsOf(q);
  const hidden = matching({ q }).length - found.length;
  const filters = activeFilters(parameters).map((name) => `${name}: ${parameters[name]}`).join(", ");
  if (terms.length && hidden) {
    return [`The filters (${filters}) hide ${counted(hidden, "result")}. `, link("clauses", { q }, "Search all clauses")];
  }
  if (found.length) return null;
  if (!terms.length) {
    return parameters.verdict === "differs" && !clauses.some(differs)
      ? "The runs agree wherever more than one judged a clause."
      : `No clause passes the filters (${filters}).`;
  }
  const absent = terms.filter((term) => !clauses.some((clause) => mentions(clause, term)));
  return absent.length
    ? `No clause mentions ${absent.map((term) => `“${term.typed}”`).join(" or ")}.`
    : "Each word occurs, but no clause has them all.";
}
