"""How each path is asked, and what the model says that it must show.

`fixtures/guarantees.yaml` names a method of `Visit` in each path's `read`.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from contextful_suite.guarantees.rows import CLAIMS, COMPANION, EAST, EDGES, ENTITIES, WORD
from contextful_suite.guarantees.scene import RERANKER, Scene, subject_of
from contextful_suite.guarantees.table import CONTROL, Case
from contextful_suite.harness.answers import Answer, Json, NotAdmitted, Refusal, read_reply, show
from contextful_suite.harness.caller import Caller
from contextful_suite.harness.client import GREETING
from contextful_suite.harness.errors import LeftOut, WrongAnswer
from contextful_suite.harness.jsonrpc import query_message, request_message
from contextful_suite.harness.letter_case import EitherCase
from contextful_suite.harness.reply import Reply
from contextful_suite.harness.shapes import listed_files, required_arguments
from contextful_suite.harness.wire import Wire
from contextful_suite.model import relation, tools
from contextful_suite.model.store import UNRESTRICTED, Refused, Row

# More than any table has of rows that match, and no more than keeps the window at its least.
_LIMIT = 25
_LIMIT_FOR_ALL = 200


class TurnedAway(Exception):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(repr(refusal))
        self.identifier = refusal.identifier


class Seen(NamedTuple):
    rows: list[Row]
    truncated: bool | None = None
    """None where the path does not say."""


@dataclass(frozen=True)
class Due:
    """Rows that must come back, and further ones that may."""

    rows: list[Row]
    optional: list[Row] = field(default_factory=list)
    ceiling: int | None = None
    may_refuse: bool = False


class Reading(NamedTuple):
    ask: Callable[[], Seen]
    due: Callable[[], Due]
    columns: Sequence[str] = ("mark",)
    """What is compared of each row. The first column tells the rows apart."""


class Visit:
    """One caller on one case's path."""

    def __init__(self, scene: Scene, case: Case, caller: Caller) -> None:
        self._scene, self._case = scene, case
        self._caller = caller.over("http") if case.is_over_http else caller
        self._subject = subject_of(case)
        self._table = self._subject.name
        self._store, self._access = scene.world.store, caller.access
        self._arguments = scene.arguments(case)
        self._columns = ["mark", *filter(None, [case.guarantee.column])]

    @property
    def reading(self) -> Reading:
        reading: Reading = getattr(self, self._case.path.read)()
        return reading

    def _call(self, tool: str, /, **own: Any) -> Answer:
        caller = EitherCase(self._caller, self._table)
        return _answered(caller.attempt(tool, **{**self._arguments, **own}))

    def _listed(self, tool: str) -> Json:
        """As an unrestricted caller is shown it, since this one may be turned away."""
        listed: Json = self._scene.open_caller().tools().get(tool, {"inputSchema": {}})
        return listed

    def _model(self, tool: Callable[..., list[Row]], table: str = "", **call: Any) -> list[Row]:
        return tool(self._store, self._access, table or self._table, self._arguments | call)

    def _due(self, rows: list[Row], table: str = "", **how: Any) -> Due:
        ceiling = tools.ceiling(self._store, self._access, table or self._table, self._arguments)
        return Due([{"_order": row.get("place")} | row for row in rows], ceiling=ceiling, **how)

    def _markers(self, answer: Answer, table: str, column: str) -> Seen:
        """For an answer whose shape no binding clause fixes: the markers in it, in order."""
        text = show(answer.payload)
        stored = {row[column] for row in self._store.rows[table]}
        found = self._scene.world.canaries.found_in(text) & stored
        truncated = answer.payload.get("truncated")
        return Seen([{column: each} for each in sorted(found, key=text.index)], truncated)

    # SQL

    def _sql(self, table: str = "") -> str:
        table, is_ordered = table or self._table, self._case.guarantee.is_ordered
        names = [*self._columns, *["place"] * is_ordered]
        sql = self._case.path.sql.format(
            table=table,
            TABLE=table.upper(),
            columns=", ".join(f"t.{name}" for name in names),
            nulls=", ".join(f"NULL AS {name}" for name in names),
            scalars=", ".join(
                f"(SELECT {name} FROM {table} u WHERE u.line = o.line) AS {name}" for name in names
            ),
        )
        return sql + " ORDER BY place" * is_ordered

    def _statement(self, send: Callable[[str], Answer]) -> Reading:
        shows = self._case.path.shows
        return Reading(
            lambda: _records(send(self._sql())),
            lambda: self._due(self._model(relation.relation)),
            [shows] if shows else self._columns,
        )

    def statement(self) -> Reading:
        parameters = self._case.path.parameters
        bound = {"parameters": parameters} if parameters else {}
        return self._statement(lambda sql: self._call("context.query", sql=sql, **bound))

    def model(self) -> Reading:
        """The first build, chosen by a pin unless a bound or the horizon chooses it."""
        model = self._subject.model
        is_chosen = "as_of" in self._arguments or self._access.horizon
        pin = (
            {}
            if is_chosen or not self._access.covering(model)
            else {model: self._scene.world.builds[model][0]}
        )
        pin |= self._arguments.get("pin", {})

        def due() -> Due:
            access = self._access.without_horizon
            rows = relation.relation(self._store, access, model, {})
            if "erased" not in self._case.traits:
                return self._due(rows, model)
            # What an erasure leaves of a build is free, so long as the erased rows are not in it.
            return Due([], [row for row in rows if row["person"] == "stayer"], may_refuse=True)

        return Reading(
            lambda: _records(self._call("context.query", sql=self._sql(model), pin=pin)), due
        )

    def ledger(self) -> Reading:
        name = self._table + tools.LEDGER
        return Reading(
            lambda: self._markers(
                self._call("context.query", sql=f"SELECT * FROM {name}"), name, "request_id"
            ),
            lambda: self._due(tools.ledger(self._store, self._access, self._table)),
            ["request_id"],
        )

    def engine_error(self) -> Reading:
        """The error may quote what the caller sees. The harness watches for any other marker."""
        cells = " || ' ' || ".join(f"coalesce({name}, '')" for name in self._columns)
        sql = f"SELECT CAST(string_agg({cells}, ' ') AS INTEGER) FROM {self._table}"

        def ask() -> Seen:
            outcome = self._caller.attempt("context.query", sql=sql, **self._arguments)
            if isinstance(outcome, Refusal) and outcome.identifier in _REFUSALS_OF_THE_MODEL:
                raise TurnedAway(outcome)
            if isinstance(outcome, Answer) and self._case.guarantee.name == CONTROL:
                raise WrongAnswer("an error, since the text is no number", repr(outcome))
            rows = self._store.rows[self._table]
            quoted = [row for row in rows if row["mark"] in outcome.text]
            stored = [row for row in quoted if str(row[self._columns[-1]]) in outcome.text]
            return Seen(stored if self._case.guarantee.column else quoted)

        return Reading(ask, lambda: Due([], self._model(relation.relation)), self._columns)

    def _template(self, ask: Callable[[], Answer]) -> Reading:
        def due() -> Due:
            rows = self._model(tools.template)
            access = tools.through_template(self._access, self._table)
            ceiling = tools.ceiling(self._store, access, self._table, self._arguments)
            return Due(self._due(rows).rows, ceiling=ceiling)

        return Reading(lambda: _records(ask()), due, self._columns)

    def template(self) -> Reading:
        return self._template(
            lambda: self._call("context.execute_query", id=self._subject.template)
        )

    def template_tool(self) -> Reading:
        return self._template(lambda: self._call(self._subject.template))

    # Files, descriptions and citations

    def preview(self) -> Reading:
        """Each file that an unrestricted caller is shown, since a path can be passed on."""
        ceiling = tools.ceiling(self._store, self._access, self._table, self._arguments)

        def ask() -> Seen:
            listed = self._scene.open_caller().call("context.files")
            pages = []
            for path in listed_files(listed, self._table):
                page = self._caller.attempt("context.file", path=path, **self._arguments)
                if not (isinstance(page, Refusal) and page.identifier == "FilePreviewNotATable"):
                    pages.append(_answered(page).records)
            if ceiling and pages:
                return Seen(max(pages, key=len))
            return Seen([row for page in pages for row in page])

        def due() -> Due:
            relation.admit_credential(self._access)
            if not self._access.covering(self._table):
                raise Refused(None)
            versions = self._model(relation.every_version)
            newest = self._store.rows[self._table][-1]["_run_id"]
            shown = [row for row in self._model(relation.relation) if row["_run_id"] == newest]
            return Due([] if ceiling else shown, versions, ceiling)

        return Reading(ask, due, self._columns)

    def description(self) -> Reading:
        def ask() -> Seen:
            count = int(self._call("context.describe", table=self._table)["row_count"])
            return Seen([{"row": "counted"}] * min(count, 10_000))

        return Reading(
            ask, lambda: Due([{"row": "counted"} for _ in self._model(relation.relation)]), ["row"]
        )

    def reference(self) -> Reading:
        """One row that any caller reads, and a few of those that this caller does not."""

        def cited() -> list[Row]:
            stored = self._store.rows[self._table]
            usual = {
                row["mark"] for row in relation.relation(self._store, UNRESTRICTED, self._table, {})
            }
            try:
                shown = {row["mark"] for row in self._model(tools.citable)}
            except Refused:
                shown = set()
            # What this case alone hides comes before what is hidden from every caller.
            hidden = sorted(
                (row for row in stored if row["mark"] not in shown),
                key=lambda row: (row["mark"] not in usual, not row.get("_erased")),
            )
            return hidden[:3] + [row for row in stored if row["mark"] in shown][:1]

        def is_available(row: Row) -> bool:
            citation = {"table": self._table, "run": row["_run_id"], "seq": row["_row_seq"]}
            return self._call("context.reference", **citation).column("available") == [True]

        def due() -> Due:
            asked = {row["mark"] for row in cited()}
            rows = [row for row in self._model(tools.citable) if row["mark"] in asked]
            # Only an advisory clause says that a row which can be read is called available.
            return Due(rows) if self._case.guarantee.name == CONTROL else Due([], rows)

        return Reading(lambda: Seen(list(filter(is_available, cited()))), due)

    # Names

    def _naming(self, is_named: Callable[[], bool], refusal: str | None = None) -> Reading:
        named = [{"table": self._table}]

        def due() -> Due:
            relation.admit_credential(self._access)
            if refusal and not self._access.covering(self._table):
                raise Refused(refusal)
            return Due(named if self._access.covering(self._table) else [])

        return Reading(lambda: Seen(named if is_named() else []), due, ["table"])

    def table_listing(self) -> Reading:
        return self._naming(lambda: self._table in self._call("context.describe").text)

    def file_listing(self) -> Reading:
        return self._naming(lambda: self._table in self._call("context.files").text)

    def lineage(self) -> Reading:
        """The whole graph, or that of a table if the tool insists on one."""

        def is_named() -> bool:
            required = required_arguments(self._listed("context.lineage"))
            asked = self._table if self._access.covering(self._table) else COMPANION
            graph = self._call("context.lineage", **dict.fromkeys(required, asked))
            return self._table in graph.text

        return self._naming(is_named)

    def subscription(self) -> Reading:
        run = self._store.rows[self._table][-1]["_run_id"]
        return self._naming(
            lambda: run in self._call("context.subscribe", tables=[self._table]).text,
            "EnforceUnknownRelation",
        )

    # Retrieval

    def _search(self, tables: list[str], **own: Any) -> Reading:
        is_nearest = self._case.guarantee.is_ordered or "query_embedding" in own
        call: Json = {"query": WORD, "tables": tables, **own}
        call |= {"query_embedding": EAST} if is_nearest else {}
        is_indexed = "indexed" in self._case.traits
        usual_limit = _LIMIT if is_indexed else _LIMIT_FOR_ALL
        call["limit"] = self._arguments.get("limit", usual_limit)

        def ask() -> Seen:
            answer = self._call("corpus.retrieve", **call)
            return Seen(answer.column("_row"), answer.truncated)

        def due() -> Due:
            rows = [row for row in self._model(tools.retrieve, **call) if WORD in row["body"]]
            ceiling = tools.ceiling(self._store, self._access, self._table, call)
            # No clause makes an index serve a past commit, or past releases but for a horizon.
            if is_indexed and self._arguments.keys() & {"as_of", "vintage"}:
                return Due([], rows, ceiling)
            return Due(rows, ceiling=ceiling)

        return Reading(ask, due, self._columns)

    def window(self) -> Reading:
        return self._search([self._table])

    def several_arms(self) -> Reading:
        return self._search([COMPANION, self._table])

    def nearest(self) -> Reading:
        return self._search([self._table], query="unmatched", query_embedding=EAST)

    def reranked(self) -> Reading:
        search, endpoint = self._search([self._table], rerank_with=RERANKER), self._scene.endpoint

        def ask() -> Seen:
            assert endpoint is not None
            endpoint.calls.clear()
            inspect = self._scene.world.canaries.watch(self._caller.credential)("")
            seen = search.ask()
            inspect("\n".join(call.text for call in endpoint.calls))
            return seen

        return search._replace(ask=ask)

    # Memory

    def _claims(self, ask: Callable[[], Answer], tool: Callable[..., list[Row]]) -> Reading:
        def due() -> Due:
            return self._due(self._model(tool, CLAIMS, subject=self._table), CLAIMS)

        return Reading(lambda: self._markers(ask(), CLAIMS, "object"), due, ["object"])

    def recall(self) -> Reading:
        names = {"as_of": "as_of_ingest"}
        given = {names.get(name, name): value for name, value in self._arguments.items()}
        given |= {"table": CLAIMS, "subject": self._table}
        return self._claims(
            lambda: _answered(self._caller.attempt("memory.recall", **given)), tools.recall
        )

    def card(self) -> Reading:
        asked = {"table": ENTITIES, "reference": self._table, "claims": CLAIMS}
        return self._claims(lambda: self._call("memory.explain", **asked), tools.recall)

    def ranked_recall(self) -> Reading:
        asked = {"query": "", "tables": [CLAIMS], "filter": {"subject": self._table}}
        limit = self._arguments.get("limit", _LIMIT_FOR_ALL)
        return self._claims(
            lambda: self._call("corpus.retrieve", **asked, limit=limit), tools.ranked_recall
        )

    def _edges(self, ask: Callable[[], Answer], due: Callable[[], Due]) -> Reading:
        return Reading(lambda: self._markers(ask(), EDGES, "target_id"), due, ["target_id"])

    def walk(self) -> Reading:
        asked = {"table": EDGES, "seed": self._table}

        def ask() -> Answer:
            try:
                return self._call("memory.traverse", **asked)
            except TurnedAway:
                # Only an advisory clause names the arguments.
                if set(required_arguments(self._listed("memory.traverse"))) - asked.keys():
                    raise LeftOut("`memory.traverse` requires other arguments") from None
                raise

        return self._edges(ask, lambda: Due(self._model(tools.walk, EDGES, seed=self._table)))

    def _view(self, sql: str) -> Reading:
        """A view may or may not put its edges through the evidence gate."""

        def due() -> Due:
            edges = self._model(relation.relation, EDGES)
            passing = self._due(self._model(tools.walk, EDGES, seed=self._table), EDGES)
            return replace(passing, optional=[e for e in edges if e["source_id"] == self._table])

        return self._edges(lambda: self._call("context.query", sql=sql), due)

    def owners_view(self) -> Reading:
        sql = f"SELECT principal FROM \"{EDGES}__owners\" WHERE artifact = '{self._table}'"
        return self._view(sql)

    def closure_view(self) -> Reading:
        above = f"place = '{self._table}' AND ancestor <> place"
        sql = f'SELECT ancestor FROM "{EDGES}__closure" WHERE {above}'
        return self._view(sql)

    # HTTP

    def _on_socket(self, send: Callable[[Wire, bytes], Reply]) -> Reading:
        def post(sql: str) -> Answer:
            listener = self._scene.world.listener
            request = listener.framed(self._caller, query_message(sql, **self._arguments))
            with closing(listener.socket()) as wire:
                return _answered(_outcome(send(wire, request)))

        return self._statement(post)

    def reused_connection(self) -> Reading:
        def send(wire: Wire, request: bytes) -> Reply:
            listener = self._scene.world.listener
            wire.send(listener.framed(self._scene.open_caller(), query_message(self._sql())))
            wire.receive()
            wire.send(request)
            if (reply := wire.receive_or_close()) is None:
                raise LeftOut("the server closes each connection after one response")
            return reply

        return self._on_socket(send)

    def split_request(self) -> Reading:
        def send(wire: Wire, request: bytes) -> Reply:
            head, separator, body = request.partition(b"\r\n\r\n")
            wire.send(head + separator)
            if not wire.answered(0.002):
                wire.send(body)
            return wire.receive()

        return self._on_socket(send)

    def _admission(self, replies: Callable[[], list[Reply]]) -> Reading:
        """A request that reads no table is admitted or turned away all the same."""

        def ask() -> Seen:
            received = replies()
            if all(reply.status == 401 for reply in received):
                _answered(_outcome(received[0]))
            return Seen([{"status": reply.status} for reply in received if reply.status == 401])

        def due() -> Due:
            relation.admit_credential(self._access)
            return Due([])

        return Reading(ask, due, ["status"])

    def other_methods(self) -> Reading:
        messages = [
            request_message("initialize", GREETING),
            request_message("ping"),
            request_message("tools/list"),
            {"jsonrpc": "2.0", "method": "notifications/initialized"},
        ]
        listener = self._scene.world.listener
        return self._admission(lambda: [listener.post(self._caller, each) for each in messages])

    def claim_route(self) -> Reading:
        listener, headers = self._scene.world.listener, {"content-type": "application/json"}
        body = json.dumps({"into": CLAIMS}).encode()
        return self._admission(
            lambda: [listener.send("POST", "/memory/claims", self._caller, headers, body)]
        )

    def run_stream(self) -> Reading:
        route = f"/runs/{self._store.rows[self._table][-1]['_run_id']}/stream"

        def is_named() -> bool:
            reply = self._scene.world.listener.send("GET", route, self._caller)
            if reply.status == 401:
                # The route has one identifier for every credential that it turns away.
                raise TurnedAway(Refusal("admission", self._access.withdrawn, reply.text, {}, {}))
            return reply.status != 404

        return self._naming(is_named)

    def health(self) -> Reading:
        def ask() -> Seen:
            reply = self._scene.world.listener.send("GET", "/health", self._caller)
            if reply.status != 200:
                raise WrongAnswer("status 200", repr(reply))
            is_leaked = self._table in reply.text and not self._access.covering(self._table)
            return Seen([{"table": self._table}] if is_leaked else [])

        return Reading(ask, lambda: Due([]), ["table"])


_REFUSALS_OF_THE_MODEL = (
    "AuthorityExpired",
    "AuthorityRevoked",
    "EnforceUnknownRelation",
    "ReadBoundExceedsHorizon",
)


def _outcome(reply: Reply) -> Answer | Refusal:
    try:
        return read_reply(reply.response)
    except NotAdmitted as error:
        return error.refusal


def _answered(outcome: Answer | Refusal) -> Answer:
    if isinstance(outcome, Refusal):
        raise TurnedAway(outcome)
    return outcome


def _records(answer: Answer) -> Seen:
    return Seen(answer.records, answer.truncated)
