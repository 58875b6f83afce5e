from contextful_suite import advisory, requirement
from contextful_suite.checks.credentials import refused_start


@requirement("surface.package.stdio-credential")
def test_the_stdio_server_does_not_start_without_a_credential(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"note": "kept"}])

    admitted = cli.mcp(cli.mint()).query("SELECT note FROM notes")
    refusal = refused_start(cli, None)

    assert admitted.rows == [["kept"]]
    assert "StdioCredentialMissing" in refusal.identifiers
    assert refusal.stdout == ""


@requirement("surface.package.stdio-credential")
@advisory("upstream code")
def test_a_blank_credential_counts_as_none(cli):
    cli.declare({"notes": {}})

    refusal = refused_start(cli, " ")

    assert "StdioCredentialMissing" in refusal.identifiers
