"""run.model: models, and the manifest that declares them."""

from contextful_suite import requirement


@requirement("run.model.top-level-block")
def test_a_top_level_key_that_no_contract_defines_is_refused(cli):
    validate = ("pipeline", "validate", "--project", cli.name)
    cli.declare({"notes": {}}, site_id="hq")
    cli.succeed(*validate)

    cli.declare({"notes": {}}, modle=[{"id": "totals", "sql": "SELECT 1"}])

    assert "PipelineUnknownBlock" in cli.refusal(*validate).identifiers
