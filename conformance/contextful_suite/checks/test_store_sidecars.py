"""store.index: declaring a sidecar, and what a fold refuses or stores in building it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import pytest

from contextful_suite import advisory, requirement
from contextful_suite.checks.erasing import places_holding
from contextful_suite.checks.indexed import EAST, FULLTEXT, INDEXED, VECTOR, fillers, found, row
from contextful_suite.checks.store_files import (
    files,
    has_snapshot,
    ids,
    landing_or_fold_refusal,
    snapshot_folder,
)
from contextful_suite.harness.errors import Blocked

ROWS = [row("a", "heron", EAST, code=1), row("b", "egret", EAST, code=2)]
BY_CODE = {**FULLTEXT, "id_column": "code"}
VALID_TIME = {"valid_time": {"from": "since"}, "columns": {"since": "timestamp"}}


def declare(cli, *indexes, **keys):
    table = {**INDEXED, "indexes": list(indexes), **keys}
    cli.declare({"notes": {key: value for key, value in table.items() if value is not None}})


def validating(cli):
    return "pipeline", "validate", "--project", cli.name


def compacting(cli):
    return "context", "compact", "notes", "--project", cli.name


def without(index, key):
    return {name: value for name, value in index.items() if name != key}


def sidecars(cli):
    return sorted(path.name for path in snapshot_folder(cli, "notes").glob("indexes/*"))


@requirement("store.index.declaration#1,2")
def test_an_index_block_has_the_keys_of_its_kind_and_no_other(cli):
    tuned = {**VECTOR, "metric": "cosine", "m": 8, "ef_construction": 8}
    declare(cli, {**FULLTEXT, "tokenizer": "cjk"}, tuned)
    cli.succeed(*validating(cli))

    for index in (
        *(without(VECTOR, key) for key in VECTOR),
        {**FULLTEXT, "stemmer": "english"},
        {**FULLTEXT, "dim": 3},
        {**VECTOR, "tokenizer": "cjk"},
    ):
        declare(cli, index)
        assert cli.run(*validating(cli)).status != 0, index


@requirement("store.index.id-column#1,2")
@pytest.mark.parametrize(
    ("index", "key"), [(FULLTEXT, ["id"]), (BY_CODE, ["id", "body"])], ids=["key", "integer"]
)
def test_a_hit_is_joined_by_the_single_key_or_by_the_named_column(cli, index, key):
    declare(cli, index, primary_key=key)
    assert cli.run(*validating(cli)).status == 0
    cli.land("notes", ROWS)
    cli.land("notes", [{**each, "code": 10 + n} for n, each in enumerate(fillers())])
    cli.fold("notes")
    server = cli.mcp(cli.mint())

    assert sidecars(cli) == ["fts-body-unicode"]
    # A target may claim the cli profile without retrieval.
    if "corpus.retrieve" in server.tools():
        assert found(server, "notes", "egret") == ["b"]


@requirement("store.index.id-column-unresolved")
@pytest.mark.parametrize(
    ("indexes", "keys"),
    [
        ([FULLTEXT], {"primary_key": None}),
        ([FULLTEXT], {"primary_key": ["id", "code"]}),
        ([FULLTEXT], VALID_TIME),
        ([{**FULLTEXT, "id_column": "id"}], VALID_TIME),
        ([BY_CODE, {**VECTOR, "id_column": "id"}], {}),
    ],
    ids=["no key", "two keys", "valid time", "valid time's key", "two ids"],
)
def test_indexes_need_one_column_that_tells_rows_apart(cli, indexes, keys):
    rows = [{**each, "since": "2024-01-01T00:00:00Z"} for each in ROWS]
    declare(cli, *indexes, **keys)
    refusal = landing_or_fold_refusal(cli, "notes", rows)

    declare(cli, *({**index, "id_column": "code"} for index in indexes), **keys)
    cli.succeed(*validating(cli))

    assert "StoreIndexIdColumnUnresolved" in refusal.identifiers


@requirement("store.fold.partial-snapshot")
def test_a_pass_that_cannot_build_one_of_its_indexes_publishes_nothing(cli):
    declare(cli, FULLTEXT, {**FULLTEXT, "column": "abstract"})
    cli.land("notes", ROWS)

    cli.refusal(*compacting(cli))

    assert not has_snapshot(cli, "notes")
    assert ids(cli, "notes") == ["a", "b"]


def remove_a_staged_index(cli, ended):
    """Take the finished index of `title` from a pass, and say whether `body` had none yet."""

    def finished(column):
        pattern = f"*.staging/indexes/fts-{column}-unicode/*.json"
        return next((cli.store / "tables/notes/data/snapshots").glob(pattern), None)

    while not ended.wait(0.002):
        with suppress(FileNotFoundError):
            if manifest := finished("title"):
                manifest.parent.rename(cli.directory / "removed")
                return not finished("body") and manifest.parent.parent.exists()
    return False


@requirement("store.fold.partial-snapshot#2")
def test_a_pass_that_loses_a_staged_index_says_so_and_publishes_nothing(cli):
    declare(cli, {**FULLTEXT, "column": "title"}, FULLTEXT)
    # So many different words keep the pass on its second index for a while.
    bodies = [" ".join(f"w{n}x{place}" for place in range(1000)) for n in range(300)]
    cli.land("notes", [row(str(n), body, title="heron") for n, body in enumerate(bodies)])
    before, ended = files(cli, "notes"), Event()

    with ThreadPoolExecutor() as pool:
        in_time = pool.submit(remove_a_staged_index, cli, ended)
        try:
            output = cli.run(*compacting(cli))
        finally:
            ended.set()

    if not in_time.result():
        raise Blocked("the pass never showed one staged index before the other", optional=True)
    assert "StorePartialSnapshot" in output.identifiers
    assert output.status != 0
    assert files(cli, "notes") == before


@requirement("store.index.id-unique")
def test_a_fold_that_meets_an_id_twice_publishes_neither_rows_nor_index(cli):
    declare(cli, BY_CODE)
    cli.land("notes", ROWS)
    cli.fold("notes")
    cli.land("notes", [row("c", code=2)])
    before = files(cli, "notes"), snapshot_folder(cli, "notes")

    refusal = cli.refusal(*compacting(cli))

    assert "StoreIndexIdNotUnique" in refusal.identifiers
    assert (files(cli, "notes"), snapshot_folder(cli, "notes")) == before
    assert ids(cli, "notes") == ["a", "b", "c"]


@requirement("store.index.path-collision")
@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        (FULLTEXT, {"tokenizer": "unicode"}, {"tokenizer": "cjk"}),
        (VECTOR, {"m": 8}, {"model": "another"}),
    ],
    ids=["fulltext", "vector"],
)
def test_two_indexes_cannot_share_a_directory(cli, first, same, other):
    declare(cli, first, {**first, **same})
    refusal = landing_or_fold_refusal(cli, "notes", ROWS)

    declare(cli, first, {**first, **other})
    cli.succeed(*validating(cli))

    assert "StoreIndexPathCollision" in refusal.identifiers


@requirement("store.index.column-absent")
def test_a_fold_refuses_an_index_on_a_column_that_the_table_lacks(cli):
    declare(cli, {**FULLTEXT, "column": "abstract"})
    cli.land("notes", ROWS)
    refusal = cli.refusal(*compacting(cli))

    cli.land("notes", [row("c", abstract="now it is there")])
    cli.fold("notes")

    assert "StoreIndexColumnAbsent" in refusal.identifiers


@requirement("store.index.column-type")
def test_an_index_refuses_a_column_or_an_id_of_the_wrong_type(cli):
    rows = [{**ROWS[0], "weight": 0.5}]

    for index in (
        {**FULLTEXT, "column": "code"},
        {**VECTOR, "column": "body"},
        {**VECTOR, "dim": 4},
        {**FULLTEXT, "id_column": "weight"},
    ):
        declare(cli, index)
        assert "StoreIndexColumnType" in cli.refusal(*cli.landing("notes", rows)).identifiers, index

    declare(cli, BY_CODE, {**VECTOR, "id_column": "code"})
    cli.land("notes", rows)


@pytest.fixture
def newly_indexed(cli):
    """The output of a pass over a folded table that has since gained an index, but no run."""
    declare(cli, indexes=None)
    cli.land("notes", ROWS)
    cli.fold("notes")
    assert sidecars(cli) == []
    declare(cli, FULLTEXT)
    return cli.fold("notes")


@requirement("store.index.declared-unbuilt")
def test_the_next_pass_builds_a_newly_declared_index_once(cli, newly_indexed):
    built = snapshot_folder(cli, "notes")
    cli.fold("notes")

    assert sidecars(cli) == ["fts-body-unicode"]
    assert snapshot_folder(cli, "notes") == built
    assert ids(cli, "notes") == ["a", "b"]


@requirement("store.index.declared-unbuilt")
@advisory("upstream code")
def test_a_pass_that_builds_a_newly_declared_index_says_so(newly_indexed):
    assert "indexes-built" in newly_indexed.stdout


@requirement("store.index.filter-copies#1,2")
def test_a_sidecar_copies_no_other_column(cli):
    others = {"author": "wilhelmina", "shelf": "mezzanine"}
    declare(cli, FULLTEXT, VECTOR, policy={"rows": {"predicate": "author <> 'nobody'"}})
    cli.land("notes", [{**each, **others} for each in ROWS])
    cli.land("notes", fillers())
    cli.fold("notes")

    places = places_holding(cli, others.values())

    assert len(sidecars(cli)) == 2
    assert [value for value, found in places.items() if not found] == []
    assert [path for paths in places.values() for path in paths if "/indexes/" in path] == []
    server = cli.mcp(cli.mint())
    assert found(server, "notes", "heron", filter={"shelf": "mezzanine"}) == ["a"]
    assert found(server, "notes", "heron", filter={"shelf": "cellar"}) == []
