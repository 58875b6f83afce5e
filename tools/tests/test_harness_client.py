"""The client, the worlds and the `cli` object, against a miniature target."""

import json
import os
import sys

import pytest
from contextful_kit import paths
from contextful_suite.harness import blueprint
from contextful_suite.harness.errors import Blocked, KitFault, TargetBroke, WrongAnswer
from contextful_suite.harness.matchers import exactly, unordered
from contextful_suite.harness.project import Project, flags
from contextful_suite.harness.stage import MOST_IDLE_SERVERS, Stage
from contextful_suite.harness.target import Target
from contextful_suite.harness.transcript import Transcript
from contextful_suite.harness.world import Worlds

MINIATURE = (
    sys.executable,
    "-S",
    str(paths.FIXTURES / "targets/miniature.py"),
    "behaves",
    "always",
)


@pytest.fixture
def stage(tmp_path):
    stage = Stage(Target("binary", MINIATURE, tmp_path), seed=1)
    yield stage
    stage.close()


@pytest.fixture
def reader(stage):
    return Worlds(stage).shared("probe").caller("reader")


def reply(**members):
    return f"reply {json.dumps(members)}"


def text_result(text, **members):
    return {"content": [{"type": "text", "text": text}], **members}


def process_of(caller):
    return caller.query("who").rows[0][1]


def test_the_identifier_is_found_in_each_error_form(reader):
    typed = {"error": {"identifier": "EnforceScopeDenied", "message": "no"}}
    replies = [
        reply(result=text_result("", isError=True, structuredContent=typed)),
        reply(result=text_result("AuthorityExpired: at noon", isError=True)),
        reply(error={"code": -32602, "message": "RequiredFaceAbsent: http"}),
        reply(result=text_result("the SQL engine: NotThis: one", isError=True)),
    ]

    refusals = [reader.refusal(sql) for sql in replies]

    assert [(each.form, each.identifier) for each in refusals] == [
        ("typed", "EnforceScopeDenied"),
        ("text", "AuthorityExpired"),
        ("protocol", "RequiredFaceAbsent"),
        ("text", None),
    ]


def test_the_wrong_one_of_answer_and_refusal_is_a_wrong_answer(reader):
    with pytest.raises(WrongAnswer, match="expected a refusal"):
        reader.refusal("admitted")
    with pytest.raises(WrongAnswer, match="expected an answer"):
        reader.query(reply(result=text_result("NotToday: no", isError=True)))


def test_a_misshapen_projection_is_a_wrong_answer(reader):
    ragged = text_result('{"columns": ["a"], "rows": [[1, 2]]}')
    numeric = text_result('{"columns": [], "rows": [], "truncated": 0}')

    with pytest.raises(WrongAnswer, match="as long as `columns`"):
        reader.query(reply(result=ragged))
    with pytest.raises(WrongAnswer, match="as a boolean"):
        _ = reader.query(reply(result=numeric)).truncated


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("exits", "exited with status 1"),
        ("prints_junk", "not JSON"),
        ("floods", "flooded"),
        ("floods_with_notifications", "flooded"),
        ("raw []", "not JSON-RPC"),
        ('raw {"jsonrpc": "2.0", "id": 3, "result": NaN}', "not JSON"),
        pytest.param("raw " + "[" * 100_000, "not JSON", id="deep nesting"),
        (reply(id=99, result={}), "another id"),
        (reply(result={}, error={}), "or else"),
        (reply(error={"code": -32603, "message": "TableFunctionRefused: x"}), "internal error"),
    ],
)
def test_a_break_is_never_a_refusal_and_the_server_restarts(reader, sql, cause):
    before = process_of(reader)

    with pytest.raises(TargetBroke, match=cause):
        reader.refusal(sql)

    assert process_of(reader) != before


def test_a_server_that_stops_reading_cannot_stall_a_large_request(reader):
    server = reader.connect()
    server.child.seconds = 0.2
    server.send({"id": 0, "params": {"arguments": {"sql": "hangs"}}})

    with pytest.raises(TargetBroke, match="hung"):
        server.query("x" * 1_000_000)


def test_checks_share_a_server_until_too_many_others_are_live(stage, reader):
    world = Worlds(stage).shared("probe")
    first = process_of(reader)
    stage.end_check()
    assert process_of(reader) == first

    for ceiling in range(MOST_IDLE_SERVERS):
        world.credential(tables=["*"], max_rows=ceiling).query("wake")
    stage.end_check()

    with pytest.raises(ProcessLookupError):
        os.kill(first, 0)
    assert process_of(reader) != first


def test_a_shared_world_refuses_changes(stage):
    with pytest.raises(KitFault, match="is shared"):
        Worlds(stage).shared("probe").land("probe", [{"id": 2}])


def test_a_failed_world_is_tried_once(stage, tmp_path, monkeypatch):
    (tmp_path / "bad.yaml").write_text("steps: [{land: {table: refused}}]")
    monkeypatch.setattr(blueprint, "WORLDS", tmp_path)
    worlds = Worlds(stage)

    for _ in range(2):
        with pytest.raises(Blocked, match="StoreReservedTableName"):
            worlds.shared("bad")

    assert (stage.new_folder("any").parent / "refusals").read_text() == "one\n"


def test_a_missing_optional_step_is_marked_optional(stage):
    with pytest.raises(Blocked, match="no step `compound-credential`") as raised:
        Worlds(stage).own().credential(grants=[{"tables": ["a"]}, {"tables": ["b"]}])

    assert raised.value.optional


def test_generated_rows_and_seeded_values_reach_the_landing(stage):
    generate = {"count": 2, "row": {"id": "${n}", "label": "${word}-${n}", "pay": "${sum}"}}
    world = Worlds(stage).own(
        seeded={"word": "text", "sum": "integer"},
        steps=[{"land": {"table": "t", "generate": generate}}],
    )

    landed = (world.directory / "rows/1.jsonl").read_text().splitlines()

    word, total = world.values["word"], world.values["sum"]
    assert [json.loads(line) for line in landed] == [
        {"id": 1, "label": f"{word}-1", "pay": total},
        {"id": 2, "label": f"{word}-2", "pay": total},
    ]
    assert blueprint.draw_values({"word": "text"}, seed=1) == {"word": word}
    assert blueprint.draw_values({"word": "text"}, seed=2) != {"word": word}


def test_a_mistake_in_a_world_is_the_kits_fault(stage):
    with pytest.raises(KitFault, match="unknown field `tabels`"):
        Worlds(stage).own(tabels={})


@pytest.mark.parametrize("path", sorted(blueprint.WORLDS.glob("*.yaml")), ids=lambda p: p.stem)
def test_each_world_file_is_well_formed_and_says_what_it_is_for(path):
    data = blueprint.read_world_file(path.stem)
    sides = [blueprint.twin_data(path.stem, side) for side in (0, 1)] if "twins" in data else [data]

    assert all(blueprint.convert(side, blueprint.Blueprint, path.name).about for side in sides)


def test_a_value_that_looks_like_a_flag_is_joined_to_its_own():
    assert flags(holder="-x", ttl=5) == ["--holder=-x", "--ttl", "5"]


def test_a_traceback_that_names_an_identifier_is_no_refusal(stage):
    project = Project(stage.host, MINIATURE, stage.new_folder("project"))

    refusal = project.refusal(*project.landing("refused", []))

    assert refusal.identifiers == ["StoreReservedTableName"]
    with pytest.raises(TargetBroke, match="traceback"):
        project.refusal("raises")


def test_the_users_own_credential_reaches_no_verb(stage, monkeypatch):
    monkeypatch.setenv("CONTEXTFUL_TOKEN", "the user's own")

    launch = Project(stage.host, MINIATURE, stage.new_folder("project")).launch("init")

    assert "CONTEXTFUL_TOKEN" not in launch.environment()


def test_a_secret_is_redacted_before_long_text_is_cut():
    transcript = Transcript()
    transcript.conceal("0123456789abcdef==\n")

    shown = transcript.present("0123456789abcdef" + ".," * 50 + "\x1b[2J\r\u202e", limit=24)

    assert shown == r"[redacted]., [92 characters left out] .,.,.,\x1b[2J\r\u202e"


def test_a_long_run_of_one_character_is_counted():
    assert Transcript().present(f"FROM {'x' * 900};") == "FROM [x 900 times];"


def test_matchers_tell_booleans_from_numbers_and_count_repeats():
    rows = [[1], [2], [2]]

    assert rows == exactly([[1.0], [2], [2]])
    assert rows != exactly([[True], [2], [2]])
    assert rows == unordered([[2], [1], [2]])
    assert rows != unordered([[2], [1], [1]])
