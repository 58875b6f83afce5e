"""`context.describe`, and the limits that it advertises."""

import hashlib
import math
import re

from contextful_suite import advisory, needs, requirement, shared_caller, shared_world, unordered
from contextful_suite.checks.payloads import compact_size, leaves, schema_violations

library = shared_world("library")
visitor = shared_caller("library", "visitor")
reader = shared_caller("ceilings", "reader")
rationed = shared_caller("ceilings", "rationed")
headquarters = shared_caller("zones", "headquarters")
public_cloud = shared_caller("zones", "public_cloud")

LEXICON = {"numeric_identifiers": {"311": "city helpline"}, "badges": {"ovd": "overdue"}}


def stated(answer):
    """Every value in a description as text, since the guide leaves the members unnamed."""
    return [str(leaf) for leaf in leaves(answer.members)]


def described_columns(answer):
    return {column["name"]: column for column in answer["columns"]}


def limits(caller, table):
    return caller.describe(table).payload.get("limits") or {}


@requirement("read.register.describe-payload")
def test_a_description_counts_the_rows_that_the_caller_reads(visitor, reader):
    books = stated(visitor.describe("books"))

    assert "7" in books
    assert "9" not in books
    assert "10" in stated(reader.describe("three")), "a row ceiling does not lower the count"


@requirement("read.register.describe-payload")
def test_a_description_repeats_what_the_table_declares(visitor):
    books = stated(visitor.describe("books"))

    assert "Titles that the library lends." in books
    assert "Join loans on the book's id." in books
    assert "SELECT title FROM books ORDER BY id" in books
    assert "250" in books
    assert books.count("shelf") > books.count("title"), "`shelf` also partitions the table"


@requirement("read.register.describe-payload")
@needs("policy")
def test_a_description_counts_no_row_that_a_restriction_removes(headquarters, public_cloud):
    # Of seven rows, the tenant scope leaves five, the row policy three, and a cloud zone none.
    inside, outside = (stated(caller.describe("orders")) for caller in (headquarters, public_cloud))

    assert {"7", "5", "3"} & set(inside) == {"3"}
    assert {"7", "5", "3", "0"} & set(outside) == {"0"}


@requirement("read.register.describe-payload")
@needs("policy")
def test_a_description_gives_the_table_s_zone_labels(headquarters):
    regional = stated(headquarters.describe("regional"))

    assert {"on-prem:lab", "private-cloud:eu", "public-cloud:*"} <= set(regional)


@requirement("read.register.describe-payload")
@advisory("upstream code")
@needs("policy")
def test_the_zone_labels_are_the_effective_allow_set(headquarters):
    assert headquarters.describe("anywhere")["zone"] == ["*"]
    assert headquarters.describe("internal")["zone"] == unordered(["local:device", "on-prem:*"])


@requirement("read.register.describe-payload")
@advisory("upstream code")
@needs("policy")
def test_both_forms_of_description_follow_their_published_schemas(visitor, public_cloud):
    for caller in (visitor, public_cloud):
        listing = caller.describe()

        assert schema_violations(listing.payload, "describe-listing") == []
        for entry in listing["tables"]:
            description = caller.describe(entry["table"])

            assert schema_violations(description.payload, "describe-table") == []


@requirement("read.register.describe-payload")
def test_only_a_granted_table_is_described_or_listed(visitor):
    listed = stated(visitor.describe())

    assert {"books", "desk/loans", "archive"} <= set(listed)
    assert "fines" not in listed
    for table in ("fines", "nowhere"):
        refusal = visitor.call_refusal("context.describe", table=table)
        assert refusal.identifier == "EnforceUnknownRelation"


@requirement("read.register.describe-payload")
@advisory("upstream code")
def test_a_description_has_upstream_s_members(visitor):
    books, archive = visitor.describe("books"), visitor.describe("archive")

    assert (books["table"], books["row_count"]) == ("books", "7")
    assert books["description"] == "Titles that the library lends."
    assert books["hint"] == "Join loans on the book's id."
    assert books["partition_by"] == ["shelf"]
    assert books["example_queries"] == ["SELECT title FROM books ORDER BY id"]
    assert [archive[member] for member in ("description", "hint")] == [None, None]
    for member in ("indexes", "partition_by", "example_queries"):
        assert archive[member] == []


@requirement("read.register.describe-payload")
@advisory("upstream code")
def test_the_described_columns_are_those_of_the_view_and_make_the_fingerprint(visitor):
    books = visitor.describe("books")
    types = {name: column["type"] for name, column in described_columns(books).items()}
    lines = "\n".join(f"{name}:{kind}" for name, kind in types.items())

    assert list(types) == unordered(visitor.query("SELECT * FROM books").columns)
    assert [types[name] for name in ("id", "title", "_row_seq", "_ingested_at")] == [
        "Int32",
        "Utf8",
        "Int64",
        "Timestamp",
    ]
    assert books["schema_fingerprint"] == hashlib.sha256(lines.encode()).hexdigest()


@requirement("read.register.describe-payload")
@advisory("upstream code")
def test_the_listing_gives_each_table_s_kind_and_description(visitor):
    entries = visitor.describe()["tables"]

    assert [
        [entry["table"], entry["kind"], entry["description"]] for entry in entries
    ] == unordered(
        [
            ["archive", "data", None],
            ["books", "data", "Titles that the library lends."],
            ["desk/loans", "data", None],
            ["orders", "data", None],
        ]
    )


@requirement("read.register.size-estimate")
def test_the_token_estimate_is_a_quarter_of_the_bytes_rounded_up(visitor):
    for table in ("books", "desk/loans", "archive", "orders"):
        description = visitor.describe(table)

        assert description["estimated_tokens"] == math.ceil(description["bytes"] / 4)


@requirement("read.register.size-estimate")
def test_a_described_size_is_that_of_the_live_rows_in_utf_8(worlds):
    world = worlds.own(tables={"notes": {"primary_key": ["id"]}})
    world.land("notes", [{"id": 1, "text": "x" * 90000}, {"id": 1, "text": "雪" * 10000}])

    size = world.credential(tables=["notes"]).describe("notes")["bytes"]

    # The live text is 30000 bytes, or 60000 if escaped; the superseded one would add 90000.
    assert 30000 <= size <= 62000


@requirement("read.register.size-estimate")
def test_a_described_size_counts_duplicates_nested_values_and_rows_that_hold_nulls(worlds):
    world = worlds.own(tables={"notes": {"columns": {"tags": "list<utf8>"}}})
    rows = [{"notes": "x" * 5000, "tags": None}, {"notes": None, "tags": ["y" * 5000]}]
    world.land("notes", rows * 2)
    world.fold("notes")
    world.land("notes", rows)

    size = world.credential(tables=["notes"]).describe("notes")["bytes"]

    assert 30000 <= size <= 34000


@requirement("read.register.size-estimate")
def test_a_described_size_counts_each_row_whatever_the_caller_s_ceilings(reader, rationed):
    sizes = {table: reader.describe(table)["bytes"] for table in ("six", "numbers")}

    assert {table: rationed.describe(table)["bytes"] for table in sizes} == sizes
    # 101 rows against 10, all of about one size.
    assert 9 < sizes["numbers"] / sizes["six"] < 12
    assert "101" in stated(rationed.describe("numbers"))


@requirement("read.register.size-estimate")
@advisory("upstream code")
def test_a_described_size_sums_whole_rows_and_is_zero_without_any(visitor):
    (record,) = visitor.query("SELECT * FROM archive").records

    # Within the few bytes by which spellings of one instant and of wide integers differ.
    assert abs(visitor.describe("archive")["bytes"] - compact_size(record)) <= 16
    assert visitor.describe("orders")["bytes"] == 0


@requirement("read.register.column-hints")
def test_a_hint_stands_on_its_own_column(visitor):
    columns = described_columns(visitor.describe("books"))

    assert columns["title"].get("hint") == "As printed on the spine."
    assert columns["shelf"].get("hint") is None


@requirement("read.register.column-hints#2")
def test_a_hint_for_an_absent_column_appears_nowhere(library, visitor):
    for answer in (visitor.describe("books"), visitor.describe()):
        assert library.values["ghost_hint"] not in answer.text
        assert not re.search(r"\bisbn\b", answer.text)


@requirement("read.register.lexicon-surface")
def test_the_lexicon_holds_numeric_identifiers_and_badges(worlds):
    world = worlds.own(tables={"notes": {}}, declarations={"lexicon": LEXICON})

    lexicon = world.credential(tables=["notes"]).describe("notes")["lexicon"]

    assert {"city helpline", "overdue"} <= set(leaves(lexicon))


@requirement("read.register.lexicon-surface")
@advisory("inferred")
def test_the_lexicon_leaves_out_private_and_empty_vocabularies(worlds, visitor):
    private = {
        "aliases": {"hq": "private-alias"},
        "time_phrases": {"lately": "private-phrase"},
        "distillation_examples": ["private-example"],
    }
    world = worlds.own(
        invented=True, tables={"notes": {}}, declarations={"lexicon": LEXICON | private}
    )

    description = world.credential(tables=["notes"]).describe("notes")

    assert description["lexicon"] == LEXICON
    assert "private-" not in description.text
    assert visitor.describe("books")["lexicon"] == {}


@requirement("read.register.advertised-is-enforced")
def test_the_advertised_row_ceiling_is_the_one_applied(reader):
    for table in ("three", "six", "lean"):
        delivered = reader.query(f"SELECT a.n FROM {table} a, {table} b").rows

        assert limits(reader, table).get("max_rows") == len(delivered)


@requirement("read.register.advertised-is-enforced")
def test_no_row_ceiling_is_advertised_that_a_read_then_passes(reader):
    delivered = reader.query("SELECT n FROM numbers").rows

    assert len(delivered) <= limits(reader, "numbers").get("max_rows", math.inf)


@requirement("read.register.advertised-is-enforced")
@advisory("upstream code")
def test_only_a_table_s_own_limits_are_advertised(rationed):
    assert "limits" not in rationed.describe("numbers")
    assert limits(rationed, "three") == {"max_rows": 3}


@requirement("read.register.budget-advertisement")
def test_declared_budgets_are_advertised_and_undeclared_ones_are_not(worlds):
    budgets = {"max_duration_ms": 600_000, "max_response_bytes": 50_000}
    world = worlds.own(
        tables={name: {"policy": {"limits": {name: value}}} for name, value in budgets.items()}
    )
    caller = world.credential(tables=["*"])

    for name, value in budgets.items():
        advertised = limits(caller, name)

        assert {key: advertised[key] for key in budgets if key in advertised} == {name: value}


@requirement("read.register.describe-payload")
def test_a_description_has_a_fingerprint_that_follows_the_schema(worlds):
    world = worlds.own(tables={"notes": {}})
    caller = world.credential(tables=["notes"])

    def after(row):
        world.land("notes", [row])
        return {text for text in stated(caller.describe("notes")) if len(text) >= 8}

    first, same, wider = after({"a": "x"}), after({"a": "y"}), after({"a": "z", "b": "z"})

    # Something outlasts a run of the same shape, and changes with a new column.
    assert (first & same) - wider != set()


@requirement("read.register.describe-payload")
@needs("retrieval")
def test_a_description_gives_the_declared_indexes(worlds):
    indexes = [{"kind": "fulltext", "column": "body"}]
    world = worlds.own(tables={"notes": {"primary_key": ["id"], "indexes": indexes}})
    world.land("notes", [{"id": "a", "body": "text", "aside": "text"}])

    notes = " ".join(stated(world.credential(tables=["notes"]).describe("notes")))

    assert notes.count("body") > notes.count("aside")


@requirement("read.register.size-estimate")
def test_a_row_ceiling_does_not_lower_a_described_size(reader):
    # The two tables hold the same ten rows, under ceilings of three and six.
    assert reader.describe("three")["bytes"] > 0.8 * reader.describe("six")["bytes"]


@requirement("read.register.advertised-is-enforced")
def test_the_advertised_byte_ceiling_is_the_one_applied(reader):
    advertised = limits(reader, "lean").get("max_response_bytes", 0)

    answer = reader.query("SELECT repeat('x', 900) FROM lean")

    assert advertised / 4 < compact_size(answer.payload) <= advertised


@requirement("read.register.describe-payload", "read.register.column-hints")
def test_a_description_gives_every_item_of_each_declared_list(worlds):
    hints = {"Town": "Where it was seen.", "größe": "In métres.", "_run_id": "The survey."}
    examples = ["SELECT count(*) FROM sightings", "SELECT Town FROM sightings"]
    block = {"column_hints": hints, "example_queries": examples, "partition_by": ["year", "kind"]}
    world = worlds.own(
        tables={"sightings": block, "planned": {"agent_description": "None yet."} | block},
        declarations={"lexicon": {"badges": {"ovd": "overdue", "new": "just arrived"}}},
    )
    world.land("sightings", [{"Town": "Oslo", "größe": 2, "year": "y", "kind": "k", "aside": "a"}])
    caller = world.credential(tables=["*"])

    for _ in ("landed", "folded"):
        description = caller.describe("sightings")
        columns, texts = described_columns(description), stated(description)

        assert {name: columns[name].get("hint") for name in hints} == hints
        assert set(examples) <= set(texts)
        assert min(map(texts.count, block["partition_by"])) > texts.count("aside")
        assert {"overdue", "just arrived"} <= set(leaves(description["lexicon"]))
        world.fold("sightings")
    assert {"None yet.", *examples} <= set(stated(caller.describe("planned")))
    assert hints["Town"] not in caller.describe("planned").text
