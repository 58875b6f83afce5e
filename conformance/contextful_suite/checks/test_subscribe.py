"""read.subscribe: each committed run is notified once, in commit order, without its rows."""

import json
import shutil
from contextlib import suppress

import pytest

from contextful_suite import (
    Answer,
    advisory,
    requirement,
    same_instant,
    shared_caller,
    shared_world,
    slow,
)
from contextful_suite.checks.store_files import overwrite, run_folder
from contextful_suite.harness.errors import Blocked
from contextful_suite.harness.shapes import parts, words

runs = shared_world("runs")
watcher = shared_caller("runs", "watcher")

# Many short tables, since a landing may cost more the more runs its table has.
BUSY = [f"t{number:02}" for number in range(25)]


def poll(caller, *tables, **after):
    position = {"after": after} if after else {}
    return caller.call("context.subscribe", tables=list(tables), **position)


def run_ids(answer, table=None):
    messages = (each for each in answer["messages"] if "run_id" in each)
    return [each["run_id"] for each in messages if table in (None, each["table"])]


@requirement("read.subscribe.durable-source")
def test_runs_from_before_and_after_the_servers_start_are_notified(worlds):
    world = worlds.own(tables={"orders": {}})
    world.land("orders", [{"id": 1}])
    caller = world.credential(tables=["orders"])
    assert run_ids(poll(caller, "orders")) == ["r1"]

    world.land("orders", [{"id": 2}])

    assert run_ids(poll(caller, "orders")) == ["r1", "r2"]


@requirement("read.subscribe.after-commit")
def test_a_run_without_its_manifest_is_not_notified(cli):
    cli.declare({"orders": {}})
    cli.land("orders", [{"id": 1}], run="whole")
    torn = run_folder(cli, "orders", "torn")
    shutil.copytree(run_folder(cli, "orders", "whole"), torn)
    (torn / "_manifest.json").unlink()

    assert run_ids(poll(cli.mcp(cli.mint()), "orders")) == ["whole"]


@requirement("read.subscribe.after-commit")
def test_a_run_that_failed_to_land_is_not_notified(worlds):
    world = worlds.own(tables={"orders": {"columns": {"id": "int32"}}})
    world.land("orders", [{"id": 1}], run="first")
    with suppress(Blocked):
        world.land("orders", [{"id": 2}, {"id": "three"}], run="misfit")
    world.land("orders", [{"id": 4}], run="last")
    caller = world.credential(tables=["orders"])

    committed = caller.query("SELECT DISTINCT _run_id FROM orders").column("_run_id")

    assert sorted(run_ids(poll(caller, "orders"))) == sorted(committed)


@requirement("read.subscribe.notification#1,2")
def test_a_notification_names_its_run_and_its_frontier(watcher):
    (message,) = (each for each in poll(watcher, "orders")["messages"] if each["run_id"] == "z")
    commit_seq = watcher.query("SELECT _commit_seq FROM orders WHERE note = 'z'").cell
    instants = message["committed_at"], message["frontier"]["as_of"]

    assert (message["table"], message["node_id"]) == ("orders", "node-b")
    assert instants == (same_instant("2024-01-01T03:00:00Z"),) * 2
    assert int(message["frontier"]["commit_seq"]) == int(commit_seq)


@requirement("read.subscribe.notification#1,2")
def test_every_notification_has_the_instant_and_the_number_of_its_own_run(watcher):
    messages = poll(watcher, "orders", "returns", "stock")["messages"]
    messages += poll(watcher, "orders", "stock", orders="m/node-a", stock="r2/node-a")["messages"]

    assert len(messages) == 11
    for message in messages:
        table, run, frontier = message["table"], message["run_id"], message["frontier"]
        sql = f"SELECT DISTINCT _ingested_at, _commit_seq FROM {table} WHERE _run_id = '{run}'"
        [[landed, number]] = watcher.query(sql).rows

        for instant in (message["committed_at"], frontier["as_of"]):
            assert instant == same_instant(landed), run
        assert int(frontier["commit_seq"]) == int(number), run
        assert message["node_id"] == ("node-b" if run == "z" else "node-a")


@requirement("read.subscribe.frontier-covers-run")
def test_a_read_at_a_notifications_frontier_includes_its_run(watcher):
    messages = poll(watcher, "orders", "returns", "stock")["messages"]

    assert len(messages) == 8
    for message in messages:
        sql = f"SELECT DISTINCT _run_id FROM {message['table']}"
        read = watcher.query(sql, as_of=message["frontier"]["as_of"])

        assert message["run_id"] in read.column("_run_id")


@requirement("read.subscribe.commit-order")
def test_runs_come_once_in_commit_order_whatever_their_names_and_clocks(watcher):
    answer = poll(watcher, "orders", "returns")

    assert run_ids(answer, "orders") == ["m", "z", "a"]
    assert run_ids(answer, "returns") == ["late", "early"]


@requirement("read.subscribe.commit-order")
def test_empty_runs_are_notified_and_the_tenth_follows_the_ninth(watcher):
    assert run_ids(poll(watcher, "beats")) == [f"r{number}" for number in range(1, 11)]


@requirement("read.subscribe.commit-order#2")
def test_a_run_does_not_overtake_an_earlier_one_that_cannot_be_read(cli):
    cli.declare({"orders": {}})
    cli.land("orders", [{"id": 1}], run="r1")
    server = cli.mcp(cli.mint())
    assert run_ids(poll(server, "orders")) == ["r1"]
    for run in ("r2", "r3"):
        cli.land("orders", [{"id": 1}], run=run)
    manifest = run_folder(cli, "orders", "r2") / "_manifest.json"
    whole = manifest.read_text("utf-8")

    overwrite(manifest, whole[:20])
    early = server.attempt("context.subscribe", tables=["orders"], after={"orders": "r1/node-a"})
    overwrite(manifest, whole)

    # A refusal waits too, and a server may have read the manifest while it was whole.
    assert not isinstance(early, Answer) or run_ids(early) in ([], ["r2"], ["r2", "r3"])
    assert run_ids(poll(cli.mcp(cli.mint()), "orders", orders="r1/node-a")) == ["r2", "r3"]


@requirement("read.subscribe.no-content")
def test_a_notification_holds_no_cell_and_no_row_count(runs, watcher):
    answer = poll(watcher, "orders")

    assert "m" in run_ids(answer)
    assert runs.values["note"] not in answer.text
    assert "7919" not in answer.text
    for later in (poll(watcher, "returns", "stock"), poll(watcher, "stock", stock="r1/node-a")):
        assert runs.values["note"] not in later.text
        assert "613" not in words(later.payload)


@requirement("read.subscribe.resume#1,2")
@pytest.mark.parametrize(
    ("position", "later"),
    [("m/node-a", ["z", "a"]), ("z/node-b", ["a"]), ("a/node-a", [])],
    ids=["first", "last folded", "last"],
)
def test_only_runs_after_the_position_are_notified_across_a_fold(watcher, position, later):
    assert run_ids(poll(watcher, "orders", orders=position)) == later


@requirement("read.subscribe.resume")
def test_each_table_resumes_from_its_own_position_as_often_as_it_is_sent(watcher):
    tables = ("orders", "beats", "returns")

    for _ in range(2):
        answer = poll(watcher, *tables, beats="r9/node-a", returns="late/node-a")

        assert [run_ids(answer, table) for table in tables] == [["m", "z", "a"], ["r10"], ["early"]]
    assert run_ids(
        poll(watcher, "returns", "stock", returns=None, stock="r2/node-a"), "returns"
    ) == ["late", "early"]
    assert run_ids(poll(watcher, "returns", returns="early/node-a")) == []
    assert run_ids(poll(watcher, "stock", stock="r1/node-a")) == ["r2", "r3"]
    assert run_ids(poll(watcher, "beats", beats="r1/node-a")) == [f"r{n}" for n in range(2, 11)]


@requirement("read.subscribe.position-unavailable")
@pytest.mark.parametrize("position", ["never/node-a", "z/node-a", "late/node-a"], ids=range(3))
def test_a_position_that_is_no_run_of_the_table_is_refused_with_the_oldest(watcher, position):
    poll(watcher, "orders", orders="m/node-a")

    refusal = watcher.call_refusal(
        "context.subscribe", tables=["orders"], after={"orders": position}
    )

    assert refusal.identifier == "SubscriptionPositionUnavailable"
    assert "m/node-a" in refusal.text


@requirement("read.subscribe.position-unavailable")
def test_a_position_that_is_nearly_a_runs_is_refused_on_any_of_several_tables(watcher):
    good = {"orders": "z/node-b", "returns": "early/node-a"}
    poll(watcher, *good, **good)

    for table, position, oldest in (
        ("orders", "Z/node-b", "m/node-a"),
        ("orders", "z/node-", "m/node-a"),
        ("returns", "earl/node-a", "late/node-a"),
        ("returns", "arly/node-a", "late/node-a"),
        ("returns", "early/node-ab", "late/node-a"),
        ("returns", "early/NODE-A", "late/node-a"),
        ("quiet", "m/node-a", ""),
    ):
        after = good | {table: position}
        refusal = watcher.call_refusal("context.subscribe", tables=list(after), after=after)

        assert refusal.identifier == "SubscriptionPositionUnavailable", position
        assert oldest in refusal.text, position


@pytest.fixture
def backlog(worlds):
    """A caller who may watch 1000 runs in `BUSY`, and one more in `straw`."""
    steps = [{"land": {"table": table, "rows": []}} for table in [*BUSY * 40, "straw"]]
    world = {"tables": dict.fromkeys([*BUSY, "straw"]), "steps": steps}
    return worlds.shared("backlog", lambda: world).credential(tables=["*"])


def positions(notifications):
    return {each["table"]: f"{each['run_id']}/{each['node_id']}" for each in notifications}


@requirement("read.subscribe.overrun#1,2")
@slow
def test_the_thousand_and_first_pending_run_is_an_overrun(backlog):
    assert len(run_ids(full := poll(backlog, *BUSY))) == len(full["messages"]) == 1000

    *delivered, last = poll(backlog, "straw", *BUSY)["messages"]

    reached, told = positions(delivered), list(map(words, parts(last)))
    assert len(delivered) == 1000
    assert "overrun" in words(last)
    for table, position in reached.items():
        assert any(position in part and part & reached.keys() == {table} for part in told), table
    assert len(poll(backlog, "straw", *BUSY, **reached)["messages"]) == 1


@requirement("read.subscribe.overrun")
@advisory("upstream code")
@slow
def test_an_overrun_has_a_type_and_positions(backlog):
    *delivered, last = poll(backlog, "straw", *BUSY)["messages"]

    assert (last["type"], last["positions"]) == ("overrun", positions(delivered))


@requirement("read.subscribe.operator-verb#1,2")
def test_subscribe_prints_a_line_for_each_run_and_exits_or_follows(cli):
    cli.declare({"orders": {}})
    for run in ("r1", "r2"):
        cli.land("orders", [{"id": 1}], run=run)
    verb = ("context", "subscribe", "orders", "--project", cli.name)
    resumed = (*verb, "--after", "orders=r1/node-a")

    assert [json.loads(line)["run_id"] for line in cli.succeed(*verb).lines] == ["r1", "r2"]
    assert [json.loads(line)["run_id"] for line in cli.succeed(*resumed).lines] == ["r2"]

    follower = cli.start(*resumed, "--follow")
    assert json.loads(follower.read_line(follower.deadline()))["run_id"] == "r2"
    cli.land("orders", [{"id": 2}], run="r3")
    assert json.loads(follower.read_line(follower.deadline()))["run_id"] == "r3"


@requirement("read.subscribe.tool-poll")
def test_a_poll_gives_the_position_for_the_next_one(watcher):
    first = poll(watcher, "orders", "returns")

    second = poll(watcher, "orders", "returns", **first["after"])

    assert first["after"] == {"orders": "a/node-a", "returns": "early/node-a"}
    assert first["messages"] != []
    assert second["messages"] == []
    assert poll(watcher, "quiet")["messages"] == []


@requirement("read.subscribe.tool-poll", "read.subscribe.commit-order", "read.subscribe.resume")
def test_polling_from_each_answers_positions_gives_every_run_once(worlds):
    tables = {"shop/log": {}, "shop/stock": {"write_mode": "replace"}, "shop/idle": {}}
    world = worlds.own(tables=tables)
    caller, after = world.credential(tables=["shop/*"]), {}

    # Every run has the same instant, and a table rests while another moves.
    for number, moved in enumerate((["log", "stock"], ["log"], [], ["stock"] * 2, ["idle"], [])):
        landed = [(f"shop/{name}", f"r{9 - number}{9 - n}") for n, name in enumerate(moved)]
        for table, run in landed:
            world.land(table, [{"id": 1}], run=run, at="2024-01-01T00:00:00Z")
        if number in (1, 3):
            world.fold(landed[0][0], at="2024-01-01T00:00:00Z")
        answer = poll(caller, *tables, **after)
        after = answer["after"]

        for table in tables:
            assert run_ids(answer, table) == [run for at, run in landed if at == table], number


@requirement("read.subscribe.tool-poll", "read.subscribe.overrun")
@slow
def test_the_positions_of_an_overrun_lead_to_the_rest_and_no_further(backlog):
    tables = (*BUSY, "straw")
    first = poll(backlog, *tables)
    second = poll(backlog, *tables, **first["after"])
    # One run is behind this caller, so exactly 1000 are pending.
    resumed = poll(backlog, *tables, t07="r1/node-a")

    assert len(run_ids(first)) == 1000
    assert len(second["messages"]) == 1
    assert poll(backlog, *tables, **second["after"])["messages"] == []
    assert len(run_ids(resumed)) == len(resumed["messages"]) == 1000


@requirement("read.subscribe.tool-poll")
@advisory("upstream code")
@pytest.mark.parametrize(
    "arguments",
    [
        {"tables": []},
        {"tables": ["orders", "orders"]},
        {"tables": ["orders"], "after": {"returns": "late/node-a"}},
        {"tables": ["orders"], "as_of": "2024-01-01"},
        {"tables": ["orders"], "internals": True},
    ],
)
def test_a_misshapen_poll_is_a_protocol_error(watcher, arguments):
    assert watcher.call_refusal("context.subscribe", **arguments).form == "protocol"


@requirement("read.subscribe.ungranted-table")
@pytest.mark.parametrize("table", ["private", "absent", "order", "orders2"])
def test_one_unknown_table_refuses_the_poll_before_any_position(watcher, table):
    poll(watcher, "orders", "quiet")

    for tables in (["orders", table], [table, "orders"]):
        for after in ({}, {"orders": "never/node-a"}, {table: "never/node-a"}):
            refusal = watcher.call_refusal("context.subscribe", tables=tables, after=after)

            assert refusal.identifier == "EnforceUnknownRelation", (tables, after)


@requirement("read.subscribe.ungranted-table")
def test_a_table_that_may_only_be_written_cannot_be_watched(runs):
    grants = [{"tables": ["orders"]}, {"tables": ["private"], "actions": ["write"]}]
    caller = runs.credential(grants=grants)
    poll(caller, "orders")

    refusal = caller.call_refusal("context.subscribe", tables=["orders", "private"])

    assert refusal.identifier == "EnforceUnknownRelation"


@requirement("read.subscribe.horizon-refusal")
def test_a_horizon_on_another_grant_or_in_the_far_future_refuses_a_subscription(runs):
    dated = {"tables": ["returns"], "horizon": "2199-01-01T00:00:00Z"}
    historian = runs.credential(grants=[{"tables": ["orders", "quiet"]}, dated])
    at_the_epoch = runs.credential(tables=["*"], horizon="1970-01-01T00:00:00Z")

    for tables in (["orders"], ["quiet"], ["orders", "returns"]):
        for caller in (historian, at_the_epoch):
            refusal = caller.call_refusal("context.subscribe", tables=tables)
            assert refusal.identifier == "SubscriptionUnderHorizon", tables


@requirement("read.subscribe.horizon-refusal")
@pytest.mark.parametrize("table", ["orders", "private", "absent"])
def test_a_credential_with_a_horizon_cannot_subscribe(runs, watcher, table):
    historian = runs.credential(tables=["orders"], horizon="2030-01-01T00:00:00Z")
    poll(watcher, "orders")

    for position in ({}, {"after": {table: "a/node-a"}}, {"after": {table: "never/node-a"}}):
        refusal = historian.call_refusal("context.subscribe", tables=[table], **position)

        assert refusal.identifier == "SubscriptionUnderHorizon", position
