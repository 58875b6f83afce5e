"""read.retrieve: which tables a ranked read searches, and what it shows of a row."""

import re

from contextful_suite import (
    advisory,
    exactly,
    needs,
    requirement,
    shared_caller,
    shared_world,
    unordered,
)
from contextful_suite.checks.ranked_reads import REPORT, TOOL, by_id, found, ids, retrieve

ranked = shared_world("ranked")
seeker = shared_caller("ranked", "seeker")

RESERVED = ("_modality", "_lang", "_prompt_hash", "_kind")


def snippet_words(caller, table):
    [snippet] = retrieve(caller, table).column("_snippet")
    return re.findall(r"\w+", snippet)


def in_schema_order(caller, table, columns):
    [row] = caller.query(f"SELECT * FROM {table}").records
    return [cell for name, cell in row.items() if name in columns]


@requirement("read.retrieve.ranked-call#1,2")
def test_a_call_returns_the_matching_rows_under_a_prefix_with_snippet_and_provenance(seeker):
    answer = retrieve(seeker, "shelf/", "river")

    assert by_id(answer, "_table") == {"heron": "shelf/birds", "trout": "shelf/fish"}
    assert by_id(answer, "_run_id") == {"heron": "spring", "trout": "autumn"}
    assert "river trout" in by_id(answer, "_snippet")["trout"]
    assert found(seeker, "shelf/", "river trout", limit=1) == ["trout"]
    assert found(seeker, "fish", "river") == []
    assert seeker.query('SELECT id FROM "shelf/fish"').rows == [["trout"]]
    assert found(seeker, "twin", "river") == unordered(["twin", "twin2"])
    assert found(seeker, "twin2/", "river") == []


@requirement("read.retrieve.ranked-call#2")
def test_a_call_leaves_every_table_and_file_as_it_was(ranked):
    seeker = ranked.credential(tables=["shelf/*"])

    def state():
        rows = seeker.query('SELECT * FROM "shelf/birds" ORDER BY id').records
        return rows, sorted(seeker.call("context.files").column("path"))

    before = state()

    assert found(seeker, "shelf/", "meadow") == ["lark"]
    assert state() == before


@requirement("read.retrieve.ranked-call")
def test_only_the_tables_of_the_session_are_searched(ranked):
    assert found(ranked.credential(tables=["shelf/birds"]), "shelf/", "river") == ["heron"]


@requirement("read.retrieve.ranked-call")
@advisory("upstream code")
def test_a_query_is_enough_and_a_prefix_is_plain_text(ranked, seeker):
    answer = seeker.call(TOOL, query="", prefix="words")

    assert (len(answer.rows), answer.truncated) == (10, True)
    assert retrieve(seeker, "words", limit=13).truncated is False
    assert ids(ranked.credential(tables=["shelf/birds"]).call(TOOL, query="river")) == ["heron"]
    for pattern in ("shelf/*", "shelf/%", "shel_/", "Shelf/"):
        assert found(seeker, pattern, "river") == []


@requirement("read.retrieve.ranked-call")
@advisory("upstream code")
def test_a_hit_has_upstream_s_columns(seeker):
    [hit] = retrieve(seeker, "shelf/fish", "river").records

    assert (hit["_table"], hit["_row"]["id"], hit["_run_id"]) == ("shelf/fish", "trout", "autumn")
    assert {"_snippet", "_ingested_at", "_authored_by", "_provenance"} <= set(hit)


@requirement("read.retrieve.table-list")
def test_an_arm_must_be_listed_and_begin_with_the_prefix(seeker):
    listed = ["shelf/fish", "sited/here"]

    assert found(seeker, "", "river", tables=listed) == unordered(["trout", "here"])
    assert found(seeker, "shelf/", "river", tables=["shelf/fish"]) == ["trout"]
    assert "river" not in seeker.attempt(TOOL, query="", prefix="numbers", tables=listed).text
    assert found(seeker, "", "river", tables=["twin"]) == ["twin"]
    assert found(seeker, "twin", "river", tables=["twin2"]) == ["twin2"]
    assert found(seeker, "", "river", tables=["twin", "twin"]) == ["twin"]
    assert found(seeker, "", "river", tables=["unlanded", "twin"]) == ["twin"]
    assert found(seeker, "", "river", tables=["unlanded"]) == []
    assert found(seeker, "shelf/fish", "river", tables=["shelf/fish"]) == ["trout"]
    assert "trout" not in seeker.attempt(TOOL, query="", prefix="twin", tables=listed[:1]).text


@requirement("read.retrieve.table-list")
@advisory("upstream code")
def test_a_listed_table_outside_the_prefix_is_passed_over(seeker):
    assert found(seeker, "shelf/", "river", tables=["shelf/fish", "sited/here"]) == ["trout"]


@requirement("read.retrieve.table-list#2")
def test_absent_and_ungranted_tables_are_refused_alike_in_the_order_given(ranked):
    birder = ranked.credential(tables=["shelf/birds"])

    def refusal(*names):
        return birder.call_refusal(TOOL, query="river", tables=["shelf/birds", *names])

    ungranted, absent = refusal("shelf/fish"), refusal("shelf/frog")

    assert found(birder, "", "river", tables=["shelf/birds"]) == ["heron"]
    assert ungranted.identifier == "RetrieveTableUnavailable"
    assert absent.text.replace("shelf/frog", "shelf/fish") == ungranted.text
    for names in (["shelf/frog", "shelf/fish"], ["shelf/fish", "shelf/frog"]):
        assert re.findall("shelf/f[a-z]+", refusal(*names).message)[:2] == names
    lacking = ["shelf/frog", "shelf/fish", "shelf/fowl", "shelf/fawn"]
    assert re.findall("shelf/f[a-z]+", refusal(*lacking).message)[:4] == lacking
    for name in ("sited/elsewhere", "unlanded"):
        assert refusal(name).text.replace(name, "shelf/fish") == ungranted.text


@requirement("read.retrieve.table-list#2")
def test_a_listed_name_is_no_pattern_and_is_judged_whatever_the_prefix_or_query(ranked):
    holder = ranked.credential(tables=["twin"])

    for name in ("twi", "twin2", "twin*", "twin/"):
        for tables in ([name], [name, "twin"]):
            for asked in ({"query": "river"}, {"query": ""}, {"query": "river", "prefix": "twin"}):
                refusal = holder.call_refusal(TOOL, tables=tables, **asked)

                assert refusal.identifier == "RetrieveTableUnavailable", (tables, asked)


@requirement("read.retrieve.excluded-arm")
def test_a_table_outside_the_zone_gives_no_candidate_and_is_named(seeker):
    answer = retrieve(seeker, "sited/", "river")

    [entry] = answer["contextful.restriction"]["tables"]
    assert ids(answer) == ["here"]
    assert answer[REPORT]["candidates_prefloor"] == 1
    assert (entry["table"], entry["excluded"]) == ("sited/elsewhere", True)


@requirement("read.retrieve.excluded-arm")
def test_an_excluded_table_is_named_when_listed_browsed_or_searched_in_vain(seeker):
    for tables in (["sited/elsewhere"], ["shelf/fish", "sited/elsewhere"]):
        for query in ("river", "", "absent"):
            answer = retrieve(seeker, "", query, tables=tables)

            [entry] = answer["contextful.restriction"]["tables"]
            assert (entry["table"], entry["excluded"]) == ("sited/elsewhere", True)
            assert "elsewhere" not in ids(answer)


@requirement("read.retrieve.excluded-arm")
def test_an_excluded_table_is_named_though_it_holds_no_row(seeker):
    for tables in (["vacant"], ["twin", "vacant"]):
        [entry] = retrieve(seeker, "", "river", tables=tables)["contextful.restriction"]["tables"]

        assert (entry["table"], entry["excluded"]) == ("vacant", True)


@requirement("read.retrieve.reserved-columns-project-null#1,2")
def test_the_reserved_columns_are_null_for_a_table_without_them(seeker):
    mixed, lacking = retrieve(seeker, "shelf/", "river"), retrieve(seeker, "shelf/fish")

    heron = [by_id(mixed, name)["heron"] for name in RESERVED]
    assert heron == ["text", "en", "sha256:" + "ab" * 32, "note"]
    assert [by_id(mixed, name)["trout"] for name in RESERVED] == [None] * 4
    assert [lacking.column(name) for name in RESERVED] == [[None]] * 4
    partly = retrieve(seeker, "measures")
    assert [by_id(partly, name)["new"] for name in RESERVED] == [None, "en", None, None]
    for prefix in ("shelf/", "nothing/", "unlanded"):
        assert set(RESERVED) <= set(retrieve(seeker, prefix, "absent").columns)


@requirement("read.retrieve.reserved-columns-project-null#1,2", "read.retrieve.ranked-call")
@needs("time")
def test_a_hit_under_a_horizon_keeps_the_reserved_columns_its_snippet_and_its_run(ranked):
    backtester = ranked.credential(tables=["bounded"], horizon="2024-05-15T00:00:00Z")

    [hit] = retrieve(backtester, "bounded", "kite").records

    assert [hit[name] for name in RESERVED] == [None] * 4
    assert ("kite" in hit["_snippet"], hit["_run_id"]) == (True, "r1")


@requirement("read.retrieve.snippet#1,2")
def test_a_snippet_is_the_label_and_at_most_the_next_two_text_columns(seeker):
    # `chosen` leaves its column `aside` out of `retrieve.text`.
    for table in ("wide", "chosen", "grown"):
        others = in_schema_order(seeker, table, {"body", "coda", "extra"})

        assert snippet_words(seeker, table) in [["tango", *others[:count]] for count in range(3)]


@requirement("read.retrieve.snippet")
@advisory("upstream code")
def test_a_snippet_takes_three_columns_where_there_are_three(seeker):
    assert [len(snippet_words(seeker, table)) for table in ("wide", "chosen")] == [3, 3]


@requirement("read.retrieve.snippet")
@advisory("upstream code")
def test_a_snippet_leaves_out_null_partition_classed_and_masked_cells(seeker):
    snippets = by_id(retrieve(seeker, "guarded"), "_snippet")

    assert snippets == {"full": "tango — november", "untitled": "november"}


@requirement("read.retrieve.identifiers-never-snippet")
def test_hashes_urls_identifiers_and_instants_are_neither_shown_nor_scored(seeker):
    assert snippet_words(seeker, "links") == ["tango"]
    assert found(seeker, "links", "tango") == ["linked"]
    for word in ("linked", "alfa", "beef", "kilo", "1999"):
        assert found(seeker, "links", word) == []


@requirement("read.retrieve.engine-resolved-date")
def test_each_table_is_dated_by_its_own_column_and_no_argument_chooses_it(seeker):
    answer = retrieve(seeker, "", tables=["offsets", "shelf/fish"], since="2024-05-01")
    arguments = seeker.tools()[TOOL]["inputSchema"]["properties"]

    assert by_id(answer, "_date_basis")["latest"] != by_id(answer, "_date_basis")["trout"]
    assert by_id(answer, "_in_window")["latest"] is True
    assert [name for name in arguments if {"date", "column"} & set(name.split("_"))] == []


@requirement("read.retrieve.engine-resolved-date")
@advisory("upstream code")
def test_the_date_is_the_first_listed_text_or_timestamp_column_or_else_ingestion(seeker):
    answer = retrieve(seeker, "", tables=["typed", "shelf/fish"], since="2024-05-01")

    assert by_id(answer, "_date_basis") == {"typed": "pub_date", "trout": "_ingested_at"}
    assert by_id(answer, "_in_window") == exactly({"typed": True, "trout": False})


@requirement("read.retrieve.candidate-window")
def test_an_arm_offers_at_least_its_newest_200_rows_or_eight_times_the_limit(seeker):
    assert len(found(seeker, "deep", "kite", limit=1)) == 1
    assert "200" in found(seeker, "deep", "kite", limit=25)
    assert found(seeker, "deep", "kite", limit=26).count("201 to 208") == 8
    assert "209" in found(seeker, "deep", "kite", limit=27)
    for arguments in ({"since": "2020-01-01"}, {"query_embedding": [1, 0]}):
        assert "200" in found(seeker, "deep", "kite", **arguments)
    assert "209" in found(seeker, "", "kite", tables=["deep", "twin"], limit=27)


@requirement("read.retrieve.candidate-window")
@advisory("upstream code")
def test_an_arm_without_a_sidecar_offers_no_older_row(seeker):
    assert found(seeker, "deep", "kite", limit=1) == ["200"]
    assert found(seeker, "deep", "kite", limit=25) == ["200"]
    assert found(seeker, "deep", "kite", limit=26) == unordered(["200", *["201 to 208"] * 8])


@requirement("read.retrieve.candidate-window")
def test_the_window_of_a_folded_table_holds_its_newest_rows_whatever_their_keys(seeker):
    assert found(seeker, "sunk", "kite") == ["middle"]


@requirement("read.respond.coverage-is-a-count")
def test_a_count_finds_the_rows_that_ranking_does_not_return(seeker):
    def count(condition):
        return int(seeker.query(f"SELECT count(*) FROM deep WHERE {condition}").cell)

    # The limit leaves out nine matches, which also lie behind the window if there is one.
    assert len(found(seeker, "deep", "kite", limit=1)) == 1

    assert count("body <> 'grey'") == 10
    assert count("age_key = 'oldest'") == 1
    assert count("body = 'unheard of'") == 0


@requirement("read.retrieve.candidate-window")
def test_each_arm_has_a_window_of_its_own(seeker):
    answer = retrieve(seeker, "", "kite", tables=["deep", "sunk", "typed"])

    assert {"200", "middle", "typed"} <= set(ids(answer))


@requirement("read.retrieve.candidate-window")
@advisory("upstream code")
def test_the_window_follows_the_filter_and_the_effective_ceiling(ranked, seeker):
    capped = ranked.credential(tables=["deep"], max_rows=5)

    assert found(seeker, "deep", "kite", filter={"age_key": "oldest"}) == ["209"]
    assert found(capped, "deep", "kite", limit=27) == ["200"]


@requirement("read.retrieve.engine-resolved-date")
@advisory("upstream code")
def test_each_conventional_column_name_serves_as_a_hit_s_date(worlds):
    names = ("published_at", "publication_date", "published", "pub_date", "date", "created_at")
    rows = {name: [{"id": name, "title": "kite", name: "2024-05-02"}] for name in names}
    world = worlds.own(steps=[{"land": {"table": name, "rows": rows[name]}} for name in names])

    answer = retrieve(world.credential(tables=["*"]), "", since="2024-05-01")

    assert by_id(answer, "_date_basis") == {name: name for name in names}


@requirement("read.retrieve.ranked-call")
@advisory("upstream code")
def test_a_hit_carries_the_author_of_its_row(worlds):
    landing = {"table": "notes", "rows": [{"id": "a"}], "author": {"on_behalf_of": "user://ada"}}
    world = worlds.own(steps=[{"land": landing}])

    answer = retrieve(world.credential(tables=["*"]), "notes")

    assert by_id(answer, "_authored_by") == {"a": "user://ada"}


@requirement("read.retrieve.excluded-arm")
def test_each_excluded_table_is_named_whatever_else_the_call_asks(seeker):
    for arguments in ({}, {"kinds": ["note"]}, {"query_embedding": [1, 0]}, {"limit": 1}):
        for chosen in ({"prefix": "remote/"}, {"tables": ["remote/b", "twin", "remote/a"]}):
            answer = seeker.call(TOOL, query="river", **chosen, **arguments)

            named = [entry["table"] for entry in answer["contextful.restriction"]["tables"]]
            assert named == unordered(["remote/a", "remote/b"])
            assert set(ids(answer)) <= {"twin"}


@requirement("read.retrieve.ranked-call")
def test_the_provenance_of_a_hit_is_that_of_its_row(seeker):
    stamps = 'SELECT id, _run_id, _ingested_at FROM "copies/undeclared"'

    hits = retrieve(seeker, "copies/undeclared").records

    shown = [[hit["_row"]["id"], hit["_run_id"], hit["_ingested_at"]] for hit in hits]
    assert shown == unordered(seeker.query(stamps).rows)
