"""run.declare: pipeline blocks, and the verb that validates a manifest."""

from contextful_suite import requirement
from contextful_suite.checks.store_files import ids, require_accepted_declarations

VALIDATE = ("pipeline", "validate", "--project", "kit")


@requirement("run.declare.table-name")
def test_a_pipeline_s_table_is_named_after_the_pipeline_and_the_table(cli):
    table = {"name": "Line.Items", "primary_key": ["id"]}
    cli.declare(pipeline=[{"id": "My-Feed", "tables": [table]}])
    require_accepted_declarations(cli)

    # An undeclared name would land too, but only the declared one has the key.
    cli.land("my_feed_line_items", [{"id": "a"}, {"id": "a"}])

    assert ids(cli, "my_feed_line_items") == ["a"]


@requirement("run.declare.manifest-missing")
def test_validating_a_manifest_that_does_not_exist_is_refused(cli):
    cli.declare({"notes": {}})
    cli.succeed(*VALIDATE, "--declaration", "contextful.toml")

    refusal = cli.refusal(*VALIDATE, "--declaration", "absent.toml")

    assert "PipelineManifestMissing" in refusal.identifiers


@requirement("run.declare.spec-invalid")
def test_a_pipeline_without_an_id_is_refused(cli):
    cli.declare({"notes": {}})
    cli.succeed(*VALIDATE)

    cli.declare(pipeline=[{"tables": [{"name": "notes"}]}])

    assert "PipelineSpecInvalid" in cli.refusal(*VALIDATE).identifiers
