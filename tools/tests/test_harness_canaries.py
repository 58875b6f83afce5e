"""Which markers fail a check and which do not, and that the worlds hide nothing unmarked."""

import fnmatch
import itertools
import json
import socketserver
import sys
import threading
from collections import defaultdict
from unittest.mock import MagicMock

import pytest
from contextful_kit import paths
from contextful_suite.harness.blueprint import WORLDS, read_world_file, twin_data
from contextful_suite.harness.errors import Leak
from contextful_suite.harness.stage import Stage
from contextful_suite.harness.target import Target
from contextful_suite.harness.world import World, Worlds

MINIATURE = (sys.executable, "-S", str(paths.FIXTURES / "targets/miniature.py"))
UNMARKED = {
    "masks:guests.*": "checks filter by these texts, or work out what each mask makes of them",
    "masks:stays.*": "checks join these texts' digests to those of `guests`",
    "masks:findings.*": "a class selects each mask, and checks expect what it makes of the text",
    "ranked:keyed/*.body_hash": "one text meets every mask, and two of them need it to be a number",
    "ranked:towns.town": "a check filters by the whole name, to see that it matches nothing",
    "tickets:tickets.owner": "the row policy compares it with the caller's own name",
    "tickets:tickets.title": "checks filter by the whole title, to see that it matches nothing",
    "tour:*": "the guides print its values as examples, and no check of a guarantee reads it",
    "twins:staff.word": "the insider reads the same text in other tables; the twins are compared",
    "twins:patients.word": "the first twin must hide harmless text; the twins are compared",
}
"""Why a place holds no marker: globs over `world:table.column`, or `world:table` for whole rows."""
SHOP = {
    "seeded": {"secret": "text", "amount": "integer"},
    "tables": {"notes": {}, "payroll": {}},
    "steps": [
        {"land": {"table": "payroll", "rows": [{"name": "${secret}", "pay": "${amount}"}]}},
    ],
}


def unserved(data, serve=None):
    """A world on a target that agrees to every step, and keeps nothing."""
    stage, numbers = MagicMock(seed=1), itertools.count()
    stage.host.seconds = 5
    stage.server = lambda _, start: start()
    stage.perform = lambda *_, **__: {
        "credential": f"token-{next(numbers)}",
        "build_id": "build",
        "url": serve,
    }
    world = World(stage, "shop", data)
    world.build()
    return world


def receive(world, text, sent="", **grant):
    world.canaries.watch(world.credential(**grant).credential)(sent)(text)


@pytest.fixture
def shop(tmp_path):
    stage = Stage(Target("binary", (*MINIATURE, "behaves", "always"), tmp_path), seed=1)
    yield Worlds(stage).own(**SHOP)
    stage.close()


def saying(**members):
    """A statement that makes the miniature say this, though it does not spell the text itself."""
    escaped = json.dumps(members).replace("SECRET", "{}")
    return lambda secret: (
        "reply " + escaped.replace("{}", "".join(f"\\u{ord(c):04x}" for c in secret))
    )


@pytest.mark.parametrize(
    "statement",
    [
        saying(
            result={"content": [], "structuredContent": {"columns": ["a"], "rows": [["SECRET"]]}}
        ),
        saying(
            result={"content": [{"type": "text", "text": "no cast of SECRET"}], "isError": True}
        ),
        saying(error={"code": -32602, "message": "no cast of SECRET"}),
    ],
    ids=["an answer", "an error's text", "a protocol error"],
)
def test_a_marker_on_stdout_fails_only_the_caller_that_it_is_hidden_from(shop, statement):
    sql = statement(shop.values["secret"])

    granted = shop.credential(tables=["payroll"]).attempt("context.query", sql=sql)

    assert shop.values["secret"] in granted.text
    with pytest.raises(Leak, match=r"`payroll`\.`name` that the lack of a grant hides"):
        shop.credential(tables=["notes"]).attempt("context.query", sql=sql)


def test_an_echo_of_the_request_is_no_leak(shop):
    secret = shop.values["secret"]

    assert secret in shop.credential(tables=["notes"]).query(secret).text


@pytest.fixture
def telling():
    """A world whose listener gives the hidden amount away in a header."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            list(iter(self.rfile.readline, b"\r\n"))
            header = f"X-Debug: {world.values['amount']}"
            self.wfile.write(f"HTTP/1.1 200 -\r\n{header}\r\nContent-Length: 0\r\n\r\n".encode())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        world = unserved(SHOP, f"http://127.0.0.1:{server.server_address[1]}/mcp")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield world
        server.shutdown()


def test_a_marker_in_a_header_fails_a_caller_without_the_grant_and_a_stranger(telling):
    listener = telling.listener

    assert listener.send("GET", "/health", telling.credential(tables=["payroll"])).status == 200
    for who in (telling.credential(tables=["notes"]), None):
        with pytest.raises(Leak, match="pay"):
            listener.send("GET", "/health", who)


@pytest.mark.parametrize("read", [lambda wire: wire.receive(), lambda wire: wire.read(200)])
def test_a_marker_on_a_raw_socket_fails_the_check(telling, read):
    wire = telling.listener.socket()
    wire.send(b"GET /health HTTP/1.1\r\n\r\n")

    with pytest.raises(Leak, match="pay"):
        read(wire)
    wire.close()


def test_a_marker_that_a_visible_row_holds_too_is_no_leak():
    world = unserved(SHOP)
    secret = world.values["secret"]
    with pytest.raises(Leak):
        receive(world, secret, tables=["notes"])

    world.land("notes", [{"note": f"about {secret}"}])

    receive(world, secret, tables=["notes"])


def test_a_hidden_label_that_starts_an_older_visible_one_is_no_leak():
    world = unserved({"stamped": ["*.word"], "tables": {"notes": {}, "payroll": {}}})
    world.land("notes", [{"word": "door"}])
    world.land("payroll", [{"word": "do"}, {"word": "dot"}])

    receive(world, world.store.rows["notes"][0]["word"], tables=["notes"])
    with pytest.raises(Leak, match="_dot"):
        receive(world, world.store.rows["payroll"][1]["word"], tables=["notes"])


@pytest.mark.parametrize(
    ("declared", "grant"),
    [
        ("query_templates", {"tables": ["notes"], "templates": ["names"]}),
        ("model", {"tables": ["names"]}),
    ],
)
def test_a_table_behind_a_granted_template_or_model_is_not_hidden(declared, grant):
    reading = {declared: [{"id": "names", "sql": "SELECT name FROM payroll"}]}
    world = unserved(SHOP | {"declarations": reading})

    receive(world, world.values["secret"], **grant)
    with pytest.raises(Leak):
        receive(world, world.values["secret"], tables=["notes"])


def unmarked_in(name, data):
    """The hidden rows, and the masked text cells, whose leak to a caller would go unnoticed."""
    world, found = unserved(data), defaultdict(list)
    canaries = world.canaries
    for who in (world.caller(each) for each in data.get("callers", {})):

        def is_watched(cells, who=who):
            markers = canaries.found_in(" ".join(map(str, cells)))
            return any(canaries.why_hidden(marker, who.credential) for marker in markers)

        for table, rows in [] if who.owner else list(world.store.rows.items()):
            for row in rows:
                if canaries.hides(who.credential, table, row, "_row_seq"):
                    if not is_watched(row.values()):
                        found[f"{name}:{table}"].append(row)
                    continue
                for column, cell in row.items():
                    is_text = isinstance(cell, str) and cell
                    if is_text and canaries.hides(who.credential, table, row, column):
                        found[f"{name}:{table}.{column}"] += [] if is_watched([cell]) else [cell]
    return {place: cells[0] for place, cells in found.items() if cells}


@pytest.mark.parametrize("name", sorted(file.stem for file in WORLDS.glob("*.yaml")))
def test_whatever_a_world_hides_from_one_of_its_callers_holds_a_marker(name):
    data = read_world_file(name)
    sides = [twin_data(name, side) for side in (0, 1)] if "twins" in data else [data]
    excused = [glob for glob in UNMARKED if glob.startswith(f"{name}:")]

    found = {place: cell for side in sides for place, cell in unmarked_in(name, side).items()}

    matched = {glob: fnmatch.filter(found, glob) for glob in excused}
    unexcused = {p: found[p] for p in found.keys() - itertools.chain(*matched.values())}
    assert unexcused == {}, "use `stamped`, `shifted`, `marked` or `seeded`: docs/writing-checks.md"
    assert [glob for glob in excused if not matched[glob]] == []


def test_a_hidden_row_without_a_marker_is_found():
    plain = {
        "tables": {"payroll": {}},
        "steps": [{"land": {"table": "payroll", "rows": [{"id": 1}]}}],
        "callers": {"clerk": {"grants": [{"tables": ["notes"]}]}},
    }

    assert list(unmarked_in("shop", plain)) == ["shop:payroll"]
    assert unmarked_in("shop", plain | {"marked": ["payroll"]}) == {}
