"""A warm server answers as a fresh one would.

Nothing on the wire tells a reused session from a new one, so each check reads often enough for
any pool to be warm, changes one part of the key, and reads once more.
"""

from contextful_suite import needs, requirement, shared_world, unordered
from contextful_suite.checks.payloads import listed_paths

cached = shared_world("cached")
library = shared_world("library")

TEXTS = "SELECT text FROM notes"


def warm(caller, sql, expected, **bounds):
    for _ in range(5):
        assert caller.query(sql, **bounds).rows == unordered(expected)


@requirement("read.cache.session-pool")
def test_a_change_to_any_granted_table_ends_a_session_s_reuse(worlds):
    world = worlds.own(tables={"notes": {}, "tags": {}})
    world.land("notes", [{"text": "first"}])
    caller = world.credential(tables=["*"])
    warm(caller, "SELECT _run_id FROM tags", [])
    warm(caller, TEXTS, [["first"]])

    world.land("tags", [{"tag": "red"}])
    warm(caller, TEXTS, [["first"]])

    assert caller.query("SELECT text, tag FROM notes, tags").rows == [["first", "red"]]


@requirement("read.cache.session-pool", "read.register.bound-arguments")
def test_a_session_is_not_reused_under_other_bounds(worlds):
    reader = worlds.shared("vintages").caller("reader")
    sql = "SELECT label FROM gdp WHERE label LIKE 'q1%'"

    warm(reader, sql, [["q1 final"]])
    warm(reader, sql, [], as_of="2024-12-31")
    warm(reader, sql, [["q1 advance"]], available_as_of="2024-05-01")
    warm(reader, sql, [["q1 second"]], available_as_of="2024-06-01")
    warm(reader, sql, [], valid_as_of="2023-01-01")
    warm(reader, sql, [["q1 final"]])


@requirement("read.cache.session-pool")
def test_a_template_s_wider_authority_is_not_reused_for_the_caller_s_sql(library):
    clerk = library.credential(tables=["books"], templates=["debtors"])

    for _ in range(5):
        assert clerk.call("debtors").cell == library.values["debtor"]

    assert clerk.refusal("SELECT debtor FROM fines").identifier == "EnforceUnknownRelation"


@requirement("read.cache.session-pool")
def test_a_preview_s_single_run_is_not_reused_for_the_whole_table(library):
    visitor = library.caller("visitor")
    everyone = [["Åsa"], ["Noor"], ["明子"]]

    for path in listed_paths(visitor, "desk/loans"):
        warm(visitor, 'SELECT borrower FROM "desk/loans"', everyone)

        assert len(visitor.call("context.file", path=path).rows) < len(everyone)
        assert visitor.query('SELECT borrower FROM "desk/loans"').rows == unordered(everyone)


@requirement("read.cache.change-misses")
def test_the_next_statement_reads_a_new_run_column_type_and_table(worlds):
    world = worlds.own(tables={"notes": {"primary_key": ["id"]}})
    world.land("notes", [{"id": "a", "text": "draft", "size": 1}])
    caller = world.credential(tables=["*"])
    warm(caller, TEXTS, [["draft"]])

    world.land("notes", [{"id": "a", "text": "final", "size": 1}])
    warm(caller, TEXTS, [["final"]])

    caller.refusal("SELECT colour FROM notes")
    world.land("notes", [{"id": "b", "text": "other", "size": 0.5, "colour": "red"}])
    warm(caller, "SELECT size, colour FROM notes", [[1, None], [0.5, "red"]])

    caller.refusal("SELECT tag FROM tags")
    world.land("tags", [{"tag": "new"}])
    assert caller.query("SELECT tag FROM tags").rows == [["new"]]
    assert '"tags"' in caller.describe().text

    caller.call("context.files")
    world.land("tags/retired", [{"tag": "old"}])
    assert '"tags/retired"' in caller.describe().text
    assert listed_paths(caller, "tags/retired") != []


@requirement("read.cache.change-misses")
def test_each_tool_reads_a_run_that_changes_neither_the_count_nor_the_latest_instant(worlds):
    world = worlds.own(
        tables={"notes": {"write_mode": "replace"}},
        declarations={"query_templates": [{"id": "texts", "sql": TEXTS}]},
    )
    caller = world.credential(tables=["notes"], templates=["texts"])

    for run, text in (("r1", "a"), ("r2", "b"), ("r3", "c" * 5000)):
        world.land("notes", [{"text": text}], run=run, at="2024-01-01T01:00:00Z")

        assert caller.call("texts").rows == [[text]]
        assert caller.describe("notes")["bytes"] > len(text)
        previews = [caller.call("context.file", path=p) for p in listed_paths(caller, "notes")]
        assert [text] in [preview.column("text") for preview in previews]
        warm(caller, TEXTS, [[text]])


@requirement("read.cache.change-misses")
def test_the_next_statement_reads_a_new_snapshot(worlds):
    world = worlds.own(tables={"notes": {}})
    world.land("notes", [{"text": "first"}])
    caller = world.credential(tables=["notes"])
    warm(caller, TEXTS, [["first"]])
    before = listed_paths(caller, "notes")

    # The second pass collects the folded run, so a view that still named its file would fail.
    world.fold("notes", at="2024-01-01T01:00:00Z")
    world.collect("notes")

    warm(caller, TEXTS, [["first"]])
    assert listed_paths(caller, "notes") != before
    world.land("notes", [{"text": "second"}])
    assert caller.query(TEXTS).rows == unordered([["first"], ["second"]])


@requirement("read.cache.session-pool", "read.cache.change-misses")
@needs("policy")
def test_one_listener_reuses_no_session_under_another_token_or_zone(cached):
    parent = cached.credential(tables=["*"])
    people = "SELECT name, pay FROM people"
    views = [
        (parent, [["Ada", "high"]]),
        (
            cached.credential(tables=["*"], subject={"on_behalf_of": "user://other"}),
            [["Bo", "low"]],
        ),
        (cached.credential(tables=["*"], subject={"zone": "private-cloud:eu"}), [["Ada", None]]),
        (cached.credential(tables=["*"], subject={"zone": "public-cloud:far"}), []),
    ]
    # A child may share its parent's token id.
    child = cached.attenuate(parent, tables=["notes"]).over("http")

    for caller, rows in [*views, views[0]]:
        warm(caller.over("http"), people, rows)

    assert child.query("SELECT count(*) FROM notes").cell == "2"
    assert child.refusal(people).identifier == "EnforceUnknownRelation"


@requirement("read.cache.session-pool", "read.cache.change-misses")
def test_a_warm_session_does_not_outlast_its_epoch_or_miss_a_new_table(worlds):
    world = worlds.own(tables={"notes": {}})
    world.land("notes", [{"text": "first"}])
    earlier = world.credential(tables=["*"]).over("http")
    warm(earlier, TEXTS, [["first"]])

    world.raise_epoch()
    later = world.credential(tables=["*"], fresh=True).over("http")

    refusal = earlier.refusal(TEXTS)

    assert refusal.identifier == "AuthorityRevoked" or "policy" not in worlds.profiles
    warm(later, TEXTS, [["first"]])
    assert later.refusal("SELECT tag FROM tags").identifier == "EnforceUnknownRelation"
    world.land("tags", [{"tag": "new"}])
    assert later.query("SELECT tag FROM tags").rows == [["new"]]


@requirement("read.cache.session-pool", "read.cache.change-misses")
def test_the_next_statement_reads_a_new_ledger_file(worlds):
    world = worlds.own(tables={"notes": {}})
    world.land("notes", [{"text": "first"}], requests=[{"request_id": "q1"}])
    caller = world.credential(tables=["notes"])
    requests = "SELECT request_id FROM notes__requests"
    warm(caller, requests, [["q1"]])

    world.land("notes", [{"text": "second"}], requests=[{"request_id": "q2"}])

    assert caller.query(requests).rows == unordered([["q1"], ["q2"]])


@requirement("read.cache.pool-behind-enforcement")
def test_a_warm_session_still_meets_the_guard_the_masks_and_the_zone(cached):
    visitor = cached.credential(tables=["people"], subject={"zone": "private-cloud:eu"})
    people = "SELECT name, phone, pay FROM people"
    refused = {
        "EnforceUnknownRelation": TEXTS,
        "StatementNotReadOnly": "DROP VIEW people",
        "TableFunctionRefused": "SELECT name FROM people, range(1)",
    }

    for _ in range(2):
        warm(visitor, people, [["Ada", "", None]])

        for identifier, sql in refused.items():
            assert visitor.refusal(sql).identifier == identifier
        assert visitor.refusal(people, zone="on-prem:hq").identifier == "EnforceZoneAssertionWidens"
