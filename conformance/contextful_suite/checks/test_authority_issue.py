import stat
import sys
import tomllib

import pytest

from contextful_suite import advisory, requirement
from contextful_suite.checks.credentials import (
    refused_start,
    seconds_from_now,
    values_under,
    verified,
    verifying,
)
from contextful_suite.harness.project import PEPPER

POLICY = ".contextful/issuance.toml"
TEN_MINUTE_POLICY = 'default_audience = "contextful://kit"\nmax_lifetime_secs = 600\n'


def read_policy(cli):
    return tomllib.loads((cli.directory / POLICY).read_text("utf-8"))


def land_as(cli, principal, note):
    variables = {"CONTEXTFUL_TOKEN": cli.mint(on_behalf_of=principal, action="write")}
    words = cli.landing("notes", [{"note": note}])
    cli.succeed(*words, "--public-key", cli.public_key, variables=variables)


@requirement("authority.issue.keygen")
@pytest.mark.parametrize("algorithm", ["Ed25519", "ES256"])
def test_keygen_keeps_a_private_seed_and_prints_its_pin(cli, algorithm):
    cli.write(POLICY, TEN_MINUTE_POLICY)
    seed = cli.directory / ".contextful/issuer.seed"

    pin = cli.succeed("token", "keygen", "--algorithm", algorithm).stdout.strip()

    assert seed.is_file()
    if sys.platform != "win32":
        assert stat.filemode(seed.stat().st_mode) == "-rw-------"
    minted = cli.succeed("token", "mint", "--agent", "agent://reporter", "--table", "notes")
    verified(cli, minted.stdout.strip(), public_key=pin)


@requirement("authority.issue.seed-kept")
def test_keygen_never_replaces_a_seed(cli):
    cli.succeed("token", "keygen", "--out", "first.seed")
    before = (cli.directory / "first.seed").read_bytes()

    cli.refusal("token", "keygen", "--out", "first.seed")

    unchanged = (cli.directory / "first.seed").read_bytes() == before  # Keeps seeds out of reports.
    assert unchanged


@requirement("authority.issue.policy-init")
@pytest.mark.parametrize(
    ("words", "ceiling"),
    [
        pytest.param([], 3600, id="default"),
        pytest.param(["--max-lifetime-secs", "900"], 900, id="given"),
    ],
)
def test_policy_init_writes_the_audience_and_the_ceiling(cli, words, ceiling):
    cli.succeed("token", "policy", "init", "--audience", "contextful://shop", *words)

    policy = read_policy(cli)

    assert policy["default_audience"] == "contextful://shop"
    assert policy["max_lifetime_secs"] == ceiling


@requirement("authority.issue.policy-exists")
def test_policy_init_never_replaces_a_policy(cli):
    cli.succeed("token", "policy", "init", "--audience", "contextful://first")

    refusal = cli.refusal("token", "policy", "init", "--audience", "contextful://second")

    assert "IssuancePolicyExists" in refusal.identifiers
    assert read_policy(cli)["default_audience"] == "contextful://first"


@requirement("authority.issue.default-audience")
def test_the_audience_comes_from_the_flag_or_else_the_policy(cli):
    by_default = verified(cli, cli.mint())
    by_flag = verified(cli, cli.mint(audience="contextful://other"))

    assert values_under("aud", by_default) == [cli.audience]
    assert values_under("aud", by_flag) == ["contextful://other"]


@requirement("authority.issue.ceiling")
@pytest.mark.parametrize("ttl", [120, 600])
def test_a_credential_lives_as_long_as_was_asked_up_to_the_ceiling(cli, ttl):
    cli.write(POLICY, TEN_MINUTE_POLICY)
    shortly_before = seconds_from_now(ttl - 2)
    token = cli.mint(ttl=ttl)

    verified(cli, token, at=shortly_before)
    refusal = cli.refusal(*verifying(cli, token, at=seconds_from_now(ttl + 2)))

    assert "AuthorityExpired" in refusal.identifiers


@requirement("authority.issue.ceiling#2")
def test_the_default_lifetime_is_within_the_ceiling(cli):
    cli.write(POLICY, TEN_MINUTE_POLICY)
    token = cli.mint()

    verified(cli, token)
    refusal = cli.refusal(*verifying(cli, token, at=seconds_from_now(602)))

    assert "AuthorityExpired" in refusal.identifiers


@requirement("authority.issue.ceiling")
@advisory("upstream code")
def test_the_default_lifetime_is_the_whole_ceiling(cli):
    cli.write(POLICY, TEN_MINUTE_POLICY)

    described = cli.succeed("token", "introspect", "--token", cli.mint()).json["authority"]

    assert described["exp"] - described["iat"] == 600


@requirement("authority.issue.above-ceiling")
def test_a_lifetime_above_the_ceiling_is_not_signed(cli):
    cli.write(POLICY, TEN_MINUTE_POLICY)
    cli.mint(ttl=599)

    refusal = cli.refusal(*cli.minting(ttl=601))

    assert "IssuanceLifetimeAboveCeiling" in refusal.identifiers


@requirement("authority.issue.principal-required")
def test_writing_and_executing_need_a_principal(cli):
    agent_alone = {"on_behalf_of": None, "agent": "agent://reporter"}
    cli.mint(action="read", **agent_alone)
    cli.mint(action=["write", "execute"], on_behalf_of="user://analyst")

    writer = cli.refusal(*cli.minting(action=["read", "write"], **agent_alone))
    executor = cli.refusal(*cli.minting(action="execute", **agent_alone))

    assert "IssuancePrincipalRequired" in writer.identifiers
    assert "IssuancePrincipalRequired" in executor.identifiers


@requirement("authority.issue.default-read")
def test_the_default_action_is_read_alone(cli):
    report = verified(cli, cli.mint(action=None))

    assert values_under("actions", report) == [["read"]]


@requirement("authority.issue.zone-wildcard")
def test_a_zone_pattern_is_not_signed(cli):
    cli.mint(zone="on-prem:lab")

    category = cli.refusal(*cli.minting(zone="on-prem:*"))
    anywhere = cli.refusal(*cli.minting(zone="*"))

    assert "IssuanceZoneWildcard" in category.identifiers
    assert "IssuanceZoneWildcard" in anywhere.identifiers


@requirement("authority.issue.authoring-posture#1,2")
def test_a_per_request_landing_may_have_no_author(cli):
    cli.declare({"notes": {}}, authoring_posture="per_request")

    cli.land("notes", [{"note": "anonymous"}])

    (row,) = cli.query("SELECT * FROM notes").records
    assert (row["note"], row.get("_authored_by")) == ("anonymous", None)


@requirement("authority.issue.authoring-posture#1,3")
def test_a_session_landing_belongs_to_its_credential(cli):
    cli.declare({"notes": {}}, authoring_posture="session")

    land_as(cli, "user://editor", "signed")
    cli.refusal(*cli.landing("notes", [{"note": "anonymous"}]))

    assert cli.query("SELECT note, _authored_by FROM notes").rows == [["signed", "user://editor"]]


@requirement("authority.issue.authoring-posture")
@advisory("upstream code")
@pytest.mark.parametrize(
    ("posture", "identifier"),
    [("session", "AuthoringCredentialMissing"), (None, "AuthoringPostureUndeclared")],
)
def test_an_anonymous_landing_is_told_what_is_missing(cli, posture, identifier):
    cli.declare({"notes": {}}, authoring_posture=posture)

    refusal = cli.refusal(*cli.landing("notes", [{"note": "anonymous"}]))

    assert identifier in refusal.identifiers


@requirement("authority.issue.one-credential")
def test_text_that_was_never_issued_opens_nothing(analyst):
    sql = "SELECT title FROM documents WHERE id = 1"

    refusal = analyst.presenting("a-static-secret").admission_refusal(sql)

    assert analyst.query(sql).rows == [["Handbook"]]
    assert refusal.form == "admission"
    assert "Handbook" not in refusal.text


@requirement("authority.issue.one-credential#2")
def test_the_server_s_pepper_opens_nothing(office, analyst):
    refusal = analyst.presenting(office.pepper).admission_refusal("SELECT 1")

    assert refusal.form == "admission"


@requirement("authority.issue.one-credential#2")
def test_neither_the_pin_nor_the_pepper_is_a_credential(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"note": "kept"}])

    admitted = cli.mcp(cli.mint()).query("SELECT note FROM notes")
    by_pin = refused_start(cli, cli.public_key)
    by_pepper = refused_start(cli, PEPPER)

    assert admitted.rows == [["kept"]]
    assert (by_pin.stdout, by_pepper.stdout) == ("", "")


@requirement("authority.issue.missing-key")
def test_minting_invents_no_key(cli):
    cli.write(POLICY, TEN_MINUTE_POLICY)
    words = ["token", "mint", "--agent", "agent://reporter", "--table", "notes"]

    refusal = cli.refusal(*words)
    cli.succeed("token", "keygen")
    cli.succeed(*words)

    assert "IssuerKeyMissing" in refusal.identifiers


@requirement("authority.issue.unresolvable-key")
def test_an_unusable_key_is_not_replaced_by_the_default_one(cli):
    cli.mint()
    cli.write("notes.txt", "no key here\n")

    absent = cli.refusal(*cli.minting(issuer_key="absent.seed"))
    garbled = cli.refusal(*cli.minting(issuer_key="notes.txt"))

    assert "IssuerKeyUnresolvable" in absent.identifiers
    assert "IssuerKeyUnresolvable" in garbled.identifiers
