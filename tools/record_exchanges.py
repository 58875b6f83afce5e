"""Record the exchanges that `contextful-kit guide` prints: `python tools/record_exchanges.py`."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from contextful_kit.guide.document import EXCHANGES
from contextful_kit.spec.arguments import tool_schemas
from contextful_suite.harness.caller import Caller
from contextful_suite.harness.client import GREETING
from contextful_suite.harness.endpoint import ScriptedEndpoint
from contextful_suite.harness.jsonrpc import query_message, request_message
from contextful_suite.harness.listener import Who
from contextful_suite.harness.project import ISSUER_KEY, Project
from contextful_suite.harness.settings import DEFAULT_SEED
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.target import choose_target
from contextful_suite.harness.world import World, Worlds

Blocks = Iterator[str]

READING = (
    "They read the world `fixtures/worlds/tour.yaml`, beside the spec's folder. Where only a "
    "tool's name and arguments are shown, the answer is the `structuredContent` of its result."
)
CLAIM = {
    "subject": "acme",
    "predicate": "seat",
    "object": "Oslo",
    "confidence": 0.9,
    "evidence": [{"table": "documents", "run": "r1", "seq": 1}],
}
SHOWN_HEADERS = ("content-type", "www-authenticate", "allow", "upgrade")


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def fenced(about: str, *lines: str) -> str:
    return "\n".join([about, "", "```text", *filter(None, lines), "```"])


def message(about: str, caller: Caller, method: str, params: Any) -> str:
    sent, answer = request_message(method, params), caller.request(method, params) | {"id": 1}
    return fenced(about, f"> {compact(sent)}", f"< {compact(answer)}")


def call(about: str, caller: Caller, tool: str, *, refused: bool = False, **arguments: Any) -> str:
    result = caller.result("tools/call", {"name": tool, "arguments": arguments})
    assert result.get("isError", False) == refused, result
    answer = compact(result["structuredContent"])
    return fenced(about, f"> {tool} {compact(arguments)}", f"< {answer}")


def examples(caller: Caller, *tools: str) -> Blocks:
    for tool in tools:
        yield call(f"`{tool}`:", caller, tool, **tool_schemas()[tool]["examples"][0])


def route(about: str, world: World, who: Who, line: str, body: Any = None, **headers: str) -> str:
    method, path = line.split()
    text = compact(body) if body else ""
    fields = {"content-type": "application/json", **headers} if body else headers
    reply = world.listener.send(method, path, who, fields, text.encode())
    shown = {**({"authorization": "Bearer CREDENTIAL"} if who else {}), **fields}
    return fenced(
        about,
        f"> {line}",
        *(f"> {name}: {value}" for name, value in shown.items()),
        text and f"> {text}",
        f"< {reply.status}",
        *(f"< {name}: {reply.headers[name]}" for name in SHOWN_HEADERS if name in reply.headers),
        reply.text and f"< {reply.text}",
    )


def sql(world: World) -> Blocks:
    reader = world.caller("reader")
    yield message("The handshake:", reader, "initialize", GREETING)
    whole = query_message("SELECT id FROM documents ORDER BY id", limit=1)["params"]
    yield message("A whole call, cut by its limit:", reader, "tools/call", whole)
    yield message("A misshapen argument:", reader, "tools/call", whole | {"arguments": {"sql": 1}})
    yield call("The listing of tables:", reader, "context.describe")
    yield from examples(reader, "context.describe", "context.query", "context.execute_query")
    yield call("A template as a tool:", reader, "long_documents", least=20)
    files = world.credential(tables=["documents"])
    yield from examples(files, "context.files", "context.file")
    yield call("A refusal:", reader, "context.query", refused=True, sql="FROM range(3)")


def policy(world: World) -> Blocks:
    customer, tool = world.caller("customer"), "context.query"
    statement = "SELECT tenant, status, city FROM orders"
    about = "Of three rows, the tenant scope removes one and the row policy one; `city` is masked:"
    yield call(about, customer, tool, sql=statement)
    other = f"{statement} WHERE tenant = 'south'"
    yield call("Naming another tenant:", customer, tool, refused=True, sql=other)
    yield call("A table that is not granted:", customer, tool, refused=True, sql="FROM documents")
    outsider = world.credential(subject={"zone": "public-cloud:any"}, tables=["orders"])
    yield call("From a zone that the table does not allow:", outsider, tool, sql=statement)
    about = "Asserting a zone that the credential does not sign:"
    yield call(about, outsider, tool, refused=True, sql=statement, zone="on-prem:hq")


def http(world: World) -> Blocks:
    reader, query = world.caller("reader"), query_message("SELECT 1 AS one")
    yield route("A request:", world, reader, "POST /mcp", query)
    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    yield route("A notification:", world, reader, "POST /mcp", notification)
    yield route("No credential:", world, None, "POST /mcp", query)
    yield route("A method that the route lacks:", world, reader, "GET /mcp")
    yield route("Health:", world, None, "GET /health")
    yield route("A run's stream, with no credential:", world, None, "GET /runs/r1/stream")
    yield route("The same, with one but with no upgrade:", world, reader, "GET /runs/r1/stream")


def time(world: World) -> Blocks:
    reader, tool, rates = world.caller("reader"), "context.query", "SELECT value FROM rates"
    about = "A value of 1.5 was published in February 2023, and restated in May:"
    yield call(about, reader, tool, sql=rates, available_as_of="2023-03-01")
    yield call("Before the rows were landed:", reader, tool, sql=rates, as_of="2023-12-31")
    pin = {"titles": world.builds["titles"][0]}
    yield call("A pinned build:", reader, tool, sql="FROM titles SELECT count(*) AS n", pin=pin)
    yield from examples(reader, "context.reference", "context.lineage", "context.subscribe")


def retrieval(world: World) -> Blocks:
    reader, tool = world.caller("reader"), "corpus.retrieve"
    yield from examples(reader, tool)
    yield call(
        "A table that is not granted:", reader, tool, refused=True, query="", tables=["orders"]
    )


def memory(world: World) -> Blocks:
    yield from examples(
        world.caller("reader"), "memory.recall", "memory.traverse", "memory.explain"
    )
    sender = {"actor": "user://ada", "session": "s1", "dedup_key": "k1"}
    body, writer = {"into": "memory/claims", **sender, "claim": CLAIM}, world.caller("writer")
    yield route("A direct write, with `http`:", world, writer, "POST /memory/claims", body)


MANIFEST = """
[[pipeline.tables]]
name = "documents"
primary_key = ["id"]
subject_id = "author"

[[model]]
id = "titles"
sql = "SELECT title FROM documents"
contract = { version = "1.0.0", columns = [{ name = "title", type = "utf8" }] }

[relation]
declared = ["owns"]
"""
MEMORY_TABLES = {
    "claims": "memory_facts claim_id subject predicate object scope tier confidence valid_from "
    "valid_to evidence superseded_by grant_id agent",
    "entities": "memory_entities entity_id kind name aliases",
    "edges": "memory_edges edge_id rel_type source_id target_id evidence",
    "predictions": "predictions prediction_id subject predicted_at horizon_secs deadline_at "
    "resolution_source comparator statement metric",
    "outcomes": "outcomes prediction_id observed_at verdict resolution_source signal "
    "settling_citation metric",
}
ROWS = [{"id": 1, "title": "Tides", "author": "ada"}, {"id": 2, "title": "Acme", "author": "bo"}]
PREDICTION = {"prediction_id": "p1", "resolution_source": "manual"}
REGISTERED = {
    **PREDICTION,
    "subject": "acme",
    "predicted_at": "2024-01-01T00:00:00Z",
    "horizon_secs": 86400,
}
OBSERVED = {
    **PREDICTION,
    "observed_at": "2024-01-01T12:00:00Z",
    "verdict": True,
    "settling_citation": "https://example.org/minutes",
}
# `NAME=` keeps what the verb prints, for `$NAME` or as a variable. `!` expects a refusal.
VERBS = f"""
pipeline validate
context land documents --rows rows.jsonl --run-id r1 --site-id hq --now 2024-01-01T00:00:01Z
! context land documents --rows other.jsonl --run-id r1 --site-id hq
context files documents
context compact documents --now 2024-01-01T00:00:02Z
query --json 'SELECT id, title FROM documents ORDER BY id'
build titles --site-id hq --now 2024-01-01T00:00:03Z --json
build hold --for 30d titles snapshot-01704067203000000000 --by ada --now 2024-01-01T00:00:04Z --json
build status titles --now 2024-01-01T00:00:05Z --json
token policy init --audience contextful://kit
CONTEXTFUL_ISSUER_PUBKEY= token keygen --out {ISSUER_KEY}
CONTEXTFUL_TOKEN= token mint --issuer-key {ISSUER_KEY} --on-behalf-of user://ada --zone on-prem:hq \
--action read --action write --action forget --table '*' --ttl 900
CHILD= token attenuate --token $CONTEXTFUL_TOKEN --action read --table documents
token verify --token $CHILD
token introspect --token $CHILD
context reference documents r1 0 --json
context subscribe documents
memory write --into claims --claim '{compact(CLAIM)}' --observed-at 2024-01-01T00:00:00Z
memory recall --table claims --subject acme
memory synthesize --source documents --into claims --endpoint $ENDPOINT --model scripted
memory entity upsert --table entities --id e1 --kind company --name Acme --alias 'ACME Ltd'
memory explain --table entities --reference 'ACME Ltd'
memory traverse --table edges --seed e1 --hops 1
memory relations rename owned owns
memory predict --into predictions --registration '{compact(REGISTERED)}'
memory observe --into outcomes --observation '{compact(OBSERVED)}'
memory calibration --table claims --json
context erase --subject ada --tables documents --issuer-key {ISSUER_KEY} --json
token revoke --audience contextful://kit
unset CONTEXTFUL_TOKEN
! mcp --audience contextful://kit
! serve --http 127.0.0.1:0 --audience contextful://kit
audit query --sql 'SELECT table_name, outcome FROM audit_reads ORDER BY read_at LIMIT 1'
audit anchor --issuer-key {ISSUER_KEY}
audit verify
"""


def session(project: Project, endpoint: str) -> Blocks:
    kept = {"ENDPOINT": endpoint}
    for line in VERBS.strip().splitlines():
        if line.startswith("unset "):
            del kept[line.split()[1]]
            yield f"$ {line}"
            continue
        name, refused, verb = re.findall(r"^(?:(\w+)= )?(! )?(.*)", line)[0]
        words = [kept[word[1:]] if word[0] == "$" else word for word in shlex.split(verb)]
        output = project.run(*words, variables=kept)
        assert bool(output.status) == bool(refused), f"{verb}: {output.stderr}"
        if name:
            kept[name] = output.stdout.strip()
            yield f"$ export {name}=$(contextful {verb})"
        elif refused:
            yield f"$ contextful {verb}\n{output.stderr.strip()}\n[exit status {output.status}]"
        else:
            printed = compact(output.json) if output.stdout.startswith("{") else output.stdout
            yield f"$ contextful {verb}\n{printed.strip()}"


def cli(stage: Stage) -> Blocks:
    project = Project(stage.host, stage.abilities.command or (), stage.new_folder("project"))
    start = "init kit --authoring-posture per_request"
    printed = project.succeed(*start.split()).stdout.strip()
    yield fenced("A new project:", f"$ contextful {start}", printed)
    shaped = "".join(
        f'[[table]]\nname = "{name}"\nshape = "{shape}"\ncolumns = {compact(columns)}\n'
        for name, (shape, *columns) in ((n, words.split()) for n, words in MEMORY_TABLES.items())
    )
    with (project.directory / "contextful.toml").open("a", encoding="utf-8") as manifest:
        manifest.write(MANIFEST + shaped)
    names = ", ".join(f"`{name}`" for name in MEMORY_TABLES)
    yield f"Its manifest gains the memory tables {names}, and:\n\n```toml{MANIFEST}```"
    project.write_rows("rows.jsonl", ROWS)
    project.write_rows("other.jsonl", ROWS[:1])
    yield fenced("`rows.jsonl` holds these rows, and `other.jsonl` the first:", *map(compact, ROWS))
    with ScriptedEndpoint({"claims": [CLAIM | {"predicate": "port"}]}) as endpoint:
        text = fenced("The verbs, with JSON set on one line:", *session(project, endpoint.url))
    yield text.replace(str(project.directory), "/srv/kit")


READERS: list[Callable[[World], Blocks]] = [sql, policy, http, time, retrieval, memory]


def reference() -> closing[Stage]:
    return closing(Stage(choose_target(None, None), DEFAULT_SEED, patience=4))


def record() -> dict[str, str]:
    """Return each profile's exchanges, as Markdown."""
    with reference() as stage:
        world = Worlds(stage).shared("tour")
        blocks = {each.__name__: [READING, *each(world)] for each in READERS}
        blocks["cli"] = list(cli(stage))
    return {profile: "\n\n".join(each) + "\n" for profile, each in blocks.items()}


if __name__ == "__main__":
    for profile, text in record().items():
        (EXCHANGES / f"{profile}.md").write_text(text, encoding="utf-8")
