from contextful_suite import advisory, requirement
from contextful_suite.checks.credentials import refused_start


@requirement("surface.package.stdio-credential#1,2")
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


@requirement("surface.package.stdio-credential#2")
def test_the_owner_flag_is_no_substitute_for_a_credential(cli):
    cli.succeed("init", cli.name)

    refusal = refused_start(cli, None, owner=True)

    assert "StdioCredentialMissing" in refusal.identifiers
    assert refusal.stdout == ""


@requirement("surface.package.owner-flag#1,2")
def test_the_owner_flag_needs_an_owner_claim(cli):
    cli.succeed("init", cli.name)
    cli.declare({"notes": {}})
    cli.land("notes", [{"note": "kept"}])

    admitted = cli.mcp(cli.mint(owner=True), owner=True).query("SELECT note FROM notes")
    refusal = refused_start(cli, cli.mint(), owner=True)

    assert admitted.rows == [["kept"]]
    assert "OwnerCredentialInvalid" in refusal.identifiers
    assert refusal.stdout == ""


@requirement("surface.package.owner-flag#1,2")
def test_an_owner_claim_does_not_carry_over_to_a_recreated_store(cli):
    cli.succeed("init", cli.name)
    former = cli.mint(owner=True)
    cli.store.rename(cli.directory / "former-store")
    cli.succeed("init", cli.name)

    cli.mcp(cli.mint(owner=True), owner=True).describe()
    refusal = refused_start(cli, former, owner=True)

    assert "OwnerCredentialInvalid" in refusal.identifiers
    assert refusal.stdout == ""
