"""Short ways to call `corpus.retrieve` on the world `ranked` and to read its answer."""

TOOL = "corpus.retrieve"
REPORT = "contextful.retrieval"
EAST = [1.0, 0.0]


def retrieve(caller, prefix, query="", **arguments):
    return caller.call(TOOL, **{"prefix": prefix, "query": query, "limit": 20, **arguments})


def ids(answer):
    return [row["id"] for row in answer.column("_row")]


def found(caller, prefix, query="", **arguments):
    return ids(retrieve(caller, prefix, query, **arguments))


def by_id(answer, column):
    return dict(zip(ids(answer), answer.column(column), strict=True))
