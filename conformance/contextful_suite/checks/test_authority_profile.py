from contextful_suite import advisory, requirement
from contextful_suite.checks.credentials import listed_tables, seconds_from_now
from contextful_suite.checks.payloads import listed_paths


@requirement("authority.profile.declared-scope")
def test_an_expired_credential_is_described_without_any_key(cli, tmp_path):
    token = cli.mint(agent="agent://reporter", table="ledger", now=seconds_from_now(-7200))

    described = cli.succeed("token", "introspect", "--token", token, directory=tmp_path)

    assert "agent://reporter" in described.stdout
    assert "ledger" in described.stdout


@requirement("authority.profile.declared-scope")
@advisory("upstream code")
def test_introspection_prints_the_first_block_under_authority(cli):
    token = cli.mint(table="ledger", ttl=60, now="2031-03-01T09:00:00Z")

    described = cli.succeed("token", "introspect", "--token", token).json

    authority = described["authority"]
    assert authority["aud"] == cli.audience
    assert (authority["iat"], authority["exp"]) == (1930122000, 1930122060)
    assert authority["sub"]["on_behalf_of"] == "user://reader"
    assert authority["att"]["on_behalf_of"] == "verified"
    assert [grant["tables"] for grant in authority["grants"]] == [["ledger"]]
    assert described["blocks"] == []


@requirement("authority.profile.introspection-surface#1,2")
def test_no_tool_offers_introspection(analyst):
    tools = analyst.tools()

    assert "context.query" in tools
    assert [name for name in tools if "introspect" in name.lower()] == []


@requirement("authority.profile.scoped-session#1,2")
def test_reading_one_table_and_writing_another_does_not_read_both(office):
    caller = office.credential(
        grants=[
            {"actions": ["write"], "tables": ["payroll"]},
            {"actions": ["read"], "tables": ["documents"]},
        ]
    )

    assert caller.query("SELECT title FROM documents WHERE id = 1").rows == [["Handbook"]]
    assert caller.refusal("SELECT * FROM payroll").identifier == "EnforceUnknownRelation"
    assert listed_tables(caller) == ["documents"]


@requirement("authority.profile.scoped-session#1,2")
def test_no_other_action_on_every_table_widens_a_read_by_any_tool(office):
    others = {"actions": ["write", "execute", "admin", "forget"], "tables": ["*"]}
    caller = office.credential(grants=[{"actions": ["read"], "tables": ["documents"]}, others])
    path = listed_paths(office.credential(tables=["payroll"]), "payroll")[0]

    assert listed_tables(caller) == ["documents"]
    assert listed_paths(caller, "payroll") == []
    for name in ("payroll", "PAYROLL", "payroll__requests"):
        refusal = caller.refusal(f"SELECT 1 FROM documents, {name}")
        assert refusal.identifier == "EnforceUnknownRelation"
    caller.call_refusal("context.describe", table="payroll")
    caller.call_refusal("context.file", path=path)
