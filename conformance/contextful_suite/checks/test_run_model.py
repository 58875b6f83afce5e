"""run.model: models, and the manifest that declares them."""

import pytest

from contextful_suite import advisory, requirement, same_instant

SITE = {"name": "site", "type": "utf8", "nullable": False}
CENTS = {"name": "cents", "type": "int64"}
SELECT = "SELECT site, cents FROM sales"
DAY = "2024-01-{:02}T00:00:00Z".format


def model(sql=SELECT, columns=(SITE, CENTS), version="1.0.0", **keys):
    block = {"id": "totals", "sql": sql, "contract": {"version": version, "columns": [*columns]}}
    return {key: value for key, value in (block | keys).items() if value is not None}


def declare(cli, *models, sales=None):
    cli.declare({"sales": sales or {}}, model=list(models))


def validating(cli):
    return "pipeline", "validate", "--project", cli.name


def build_refusal(cli, name="totals"):
    return cli.refusal(*cli.building(name)).identifiers


def status(cli, at):
    return cli.succeed(
        "build", "status", "totals", "--project", cli.name, "--now", at, "--json"
    ).json


@pytest.fixture
def shop(cli):
    declare(cli, model())
    rows = [{"site": "north", "cents": 5}, {"site": "south", "cents": 5}]
    cli.land("sales", rows, at=DAY(1))
    return cli


@requirement("run.model.top-level-block")
def test_a_top_level_key_that_no_contract_defines_is_refused(cli):
    validate = ("pipeline", "validate", "--project", cli.name)
    cli.declare({"notes": {}}, site_id="hq")
    cli.succeed(*validate)

    cli.declare({"notes": {}}, modle=[{"id": "totals", "sql": "SELECT 1"}])

    assert "PipelineUnknownBlock" in cli.refusal(*validate).identifiers
    assert "PipelineUnknownBlock" in build_refusal(cli)


@requirement("run.model.model-id")
def test_a_model_shares_its_name_with_no_other_model_or_table(shop):
    declare(shop, model(), model(id="other"))
    shop.succeed(*validating(shop))

    declare(shop, model(), model())
    assert "PipelineTableNameCollision" in shop.refusal(*validating(shop)).identifiers
    declare(shop, model("SELECT 'a' AS site, 1::BIGINT AS cents", id="sales"))
    assert "PipelineTableNameCollision" in build_refusal(shop, "sales")


@requirement("run.model.sql")
def test_a_model_takes_its_statement_from_exactly_one_place(shop):
    shop.write("models/totals.sql", SELECT)
    declare(shop, model(None, sql_file="models/totals.sql"))
    shop.build("totals")

    for faulty in (model(sql_file="models/totals.sql"), model(None)):
        declare(shop, faulty)
        shop.refusal(*shop.building("totals"))


FORBIDDEN = {
    "DELETE FROM sales": "StatementNotReadOnly",
    f"{SELECT}, range(1)": "TableFunctionRefused",
}


@requirement("run.model.sql#1,2")
def test_a_build_refuses_what_the_read_guard_would(shop):
    absent = {"SELECT site, cents FROM nowhere": "EnforceUnknownRelation"}
    for sql, identifier in (FORBIDDEN | absent).items():
        declare(shop, model(sql))

        assert identifier in build_refusal(shop)


@requirement("run.model.validate-statements")
def test_validation_guards_the_statements_of_models_and_of_their_tests(cli):
    declare(cli, model(test=[{"name": "none", "sql": "SELECT 1 FROM totals WHERE false"}]))
    cli.succeed(*validating(cli))

    for sql, identifier in FORBIDDEN.items():
        for faulty in (model(sql), model(test=[{"name": "faulty", "sql": sql}])):
            declare(cli, faulty)

            assert identifier in cli.refusal(*validating(cli)).identifiers


@requirement("run.model.restricted-input")
def test_a_model_cannot_read_a_restricted_table(shop):
    shop.build("totals")
    masked = {"columns": {"cents": {"strategy": "drop"}}}

    for keys in ({"class": "prompt"}, {"policy": {"limits": {"max_rows": 9}}}, {"policy": masked}):
        declare(shop, model(), sales=keys)

        assert "ModelInputRestricted" in build_refusal(shop)


@requirement("run.model.contract-required")
def test_only_an_unpublished_model_may_lack_a_contract(shop):
    declare(shop, model(contract=None))
    assert "ModelContractUndeclared" in build_refusal(shop)

    declare(shop, model(contract=None, publish=False))
    shop.succeed(*shop.building("totals"))


@requirement("run.model.unique-key")
def test_a_unique_key_is_neither_repeated_nor_null(shop):
    declare(shop, model(unique_key=["cents"]))
    assert "PipelineContractMismatch" in build_refusal(shop)
    one_null = "SELECT site, CASE WHEN site = 'north' THEN cents END AS cents FROM sales"
    declare(shop, model(one_null, unique_key=["cents"]))
    assert "PipelineContractMismatch" in build_refusal(shop)

    declare(shop, model(unique_key=["site"]))
    shop.build("totals")


@requirement("run.publish.contract-mismatch")
def test_a_build_must_have_its_contracts_columns_types_and_nulls(shop):
    for cells in (
        "site",
        "site, cents, cents AS more",
        "site, CAST(cents AS VARCHAR) AS cents",
        "nullif(site, 'north') AS site, cents",
    ):
        declare(shop, model(f"SELECT {cells} FROM sales"))

        assert "PipelineContractMismatch" in build_refusal(shop)

    declare(shop, model())
    shop.build("totals")


def added(nullable):
    column = {"name": "more", "type": "int64", "nullable": nullable}
    return {"sql": "SELECT site, cents, cents AS more FROM sales", "columns": [SITE, CENTS, column]}


@requirement("run.model.contract-major")
def test_a_breaking_change_needs_a_higher_major_version(shop):
    shop.build("totals")
    as_text = "SELECT site, CAST(cents AS VARCHAR) AS cents FROM sales"
    changes = [
        {"sql": "SELECT site FROM sales", "columns": [SITE]},
        {"sql": as_text, "columns": [SITE, CENTS | {"type": "utf8"}]},
        {"columns": [SITE | {"nullable": True}, CENTS]},
        added(nullable=False),
        {"unique_key": ["site"]},
    ]
    for change in changes:
        declare(shop, model(**change, version="1.9.0"))

        assert "PipelineContractMismatch" in build_refusal(shop)

    declare(shop, model(**changes[0], version="2.0.0"))
    shop.build("totals")


@requirement("run.model.contract-minor")
def test_a_compatible_change_needs_a_higher_minor_version(shop):
    shop.build("totals")

    for change in ({"columns": [SITE, CENTS | {"nullable": False}]}, added(nullable=True)):
        declare(shop, model(**change, version="1.0.9"))

        assert "PipelineContractMismatch" in build_refusal(shop)

    declare(shop, model(**added(nullable=True), version="1.1.0"))
    shop.build("totals")


def with_test(condition):
    return model(test=[{"name": "sane", "sql": f"SELECT site FROM totals WHERE {condition}"}])


@requirement("run.model.test-failed")
def test_a_row_from_a_model_test_stops_the_build(shop):
    declare(shop, with_test("cents < 0"))
    shop.build("totals")
    shop.land("sales", [{"site": "west", "cents": -1}], at=DAY(1))

    assert "ModelTestFailed" in build_refusal(shop)
    assert len(shop.query("SELECT site FROM totals").rows) == 2


@requirement("run.model.unknown-model")
def test_an_unknown_model_is_refused_with_those_that_are_declared(cli):
    declare(cli, model(), model(id="margins"))

    refusal = cli.refusal(*cli.building("absent"))

    assert "ModelUndeclared" in refusal.identifiers
    assert "totals" in refusal.stderr
    assert "margins" in refusal.stderr


@requirement("run.model.model-cycle")
def test_models_cannot_read_one_another_in_a_circle(cli):
    follower = model("SELECT site, cents FROM totals", id="follower")
    declare(cli, model(), follower)
    cli.succeed(*validating(cli))

    declare(cli, model("SELECT site, cents FROM follower"), follower)

    assert "ModelCycle" in cli.refusal(*validating(cli)).identifiers


@requirement("run.model.hold-verb")
def test_a_hold_says_who_holds_the_build_and_until_when(shop):
    build = shop.build("totals", DAY(2))

    first = shop.succeed(*shop.holding("totals", build, "2d", DAY(3))).json
    second = shop.succeed(*shop.holding("totals", build, "5d", DAY(4))).json

    assert (first["receipt"], second["receipt"]) == ("Held", "Renewed")
    assert (first["build_id"], first["principal"]) == (build, "user://keeper")
    assert first["expires_at"] == same_instant(DAY(5))
    assert second["expires_at"] == same_instant(DAY(9))


@requirement("run.model.hold-unknown-build")
def test_only_a_build_of_that_model_can_be_held(shop):
    declare(shop, model(), model(id="other"))
    own, foreign = shop.build("totals", DAY(2)), shop.build("other", DAY(3))

    shop.succeed(*shop.holding("totals", own, "1d", DAY(3)))
    refusal = shop.refusal(*shop.holding("totals", foreign, "1d", DAY(3)))

    assert "ModelBuildUnknown" in refusal.identifiers


@requirement("run.model.hold-unknown-build")
def test_a_collected_or_unpublished_build_cannot_be_held(shop):
    declare(shop, model(), model(id="draft", publish=False))
    collected, kept = shop.build("totals", DAY(2)), shop.build("totals", DAY(3))
    shop.fold("totals", at=DAY(20))
    unpublished = shop.succeed(*shop.building("draft", DAY(20))).json.get("build_id") or kept

    shop.hold("totals", kept, "1d", DAY(20))
    for name, build in (("totals", collected), ("draft", unpublished)):
        refusal = shop.refusal(*shop.holding(name, build, "1d", DAY(20)))

        assert "ModelBuildUnknown" in refusal.identifiers


@requirement("run.model.status-verb")
def test_status_tells_the_last_attempt_from_the_build_being_served(shop):
    declare(shop, with_test("cents < 0") | {"freshness": {"max_lag": "1d"}})
    build = shop.build("totals", DAY(2))
    before = status(shop, DAY(2))
    shop.land("sales", [{"site": "west", "cents": -1}], at=DAY(3))
    shop.refusal(*shop.building("totals", DAY(4)))

    after = status(shop, DAY(6))

    assert (before["last_build_id"], before["last_build_status"]) == (build, "published")
    assert after["last_build_status"] in ("refused", "failed")
    assert after["published_build_id"] == build
    assert after["stale"] is True
    assert "sales" in str(after["stale_inputs"])


@requirement("run.publish.staleness#1,2")
def test_only_an_overdue_unread_run_makes_a_build_stale(shop):
    declare(shop, model(freshness={"max_lag": "2d"}))
    shop.build("totals", DAY(2))
    assert status(shop, DAY(20))["stale"] is False

    shop.land("sales", [{"site": "west", "cents": 1}], at=DAY(21))
    assert status(shop, DAY(23))["stale"] is False
    assert status(shop, DAY(24))["stale"] is True

    declare(shop, model())
    assert status(shop, DAY(24))["stale"] is False


@requirement("run.model.model-id")
@advisory("this project")
def test_rows_cannot_land_in_a_model(shop):
    refusal = shop.refusal(*shop.landing("totals", [{"site": "north"}]))

    assert "PipelineTableNameCollision" in refusal.identifiers
