"""`corpus.retrieve`: the rows that best answer a question in plain words."""

from contextful_ref.read.arguments import SHARED, Argument, Arguments
from contextful_ref.read.projection import Result
from contextful_ref.read.session import Session
from contextful_ref.read.tool import Tool


def retrieve(session: Session, arguments: Arguments) -> Result:
    # Ranking needs numpy, whose import a server that only answers SQL should not wait for.
    from contextful_ref.retrieval.search import search

    return search(session, arguments)


RETRIEVE = Tool(
    "Find the rows that best match a question, by words and by meaning, across the tables that you "
    "may read. A low score proves no absence: to show that nothing matches, count with SQL.",
    {
        "query": Argument("string", "The question; empty to browse the newest.", required=True),
        "prefix": Argument("string", "Search only tables whose names begin with this."),
        "tables": Argument("array", "Search only these tables."),
        "filter": Argument("object", "From a column to a value, or a list of values.", loose=True),
        "kinds": Argument("array", "Keep rows whose `kind` is one of these.", loose=True),
        "since": Argument("string", "Rank rows published from this date or instant first."),
        "min_score": Argument("integer", "How many of the question's words a row must hold."),
        "limit": Argument("integer", "Return at most this many rows.", default=10),
        "query_embedding": Argument("array", "The question as a vector.", items="number"),
        # spec: read.retrieve.rerank-argument
        "rerank_with": Argument("string", "A declared reranker, to reorder the first 50 rows."),
        "query_embedding_model": Argument("string", "The model that made that vector."),
        **SHARED,
    },
    retrieve,
)
