import time
from datetime import datetime

import pytest

from contextful_suite import Answer, advisory, requirement, slow
from contextful_suite.checks.credentials import (
    refused_start,
    seconds_from_now,
    verified,
    verifying,
)
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.harness.errors import Blocked, TargetBroke, WrongAnswer

TITLE = "SELECT title FROM documents WHERE id = 1"
PIN_VARIABLE = "CONTEXTFUL_ISSUER_PUBKEY"
# Expiry is kept in whole seconds, and an implementation may round either way.
ROUNDING_SECONDS = 1.1


@pytest.fixture
def notes(cli):
    """A project with one row to read."""
    cli.declare({"notes": {}})
    cli.land("notes", [{"note": "kept"}])


def another_pin(cli):
    return cli.succeed("token", "keygen", "--out", "another.seed").stdout.strip()


def damage(credential):
    """Change one letter or digit in the middle, where any format keeps something that it signs."""
    at = next(i for i in range(len(credential) // 2, len(credential)) if credential[i].isalnum())
    return credential[:at] + ("1" if credential[at] == "0" else "0") + credential[at + 1 :]


def short_session(world):
    """Return a server that has answered once, and a time by which its credential has expired."""
    for lifetime in (2, 6, 20):
        asked = time.monotonic()
        caller = world.credential(tables=["documents"], lifetime_seconds=lifetime, fresh=True)
        expired = time.monotonic() + lifetime + ROUNDING_SECONDS
        try:
            server = caller.connect()
            assert server.query(TITLE).rows == [["Handbook"]]
        except (Blocked, TargetBroke, WrongAnswer):
            # A slow start can use up the whole lifetime, which is no fault.
            if time.monotonic() - asked < lifetime - ROUNDING_SECONDS:
                raise
        else:
            return server, expired
    raise Blocked(f"no server answered under a credential that lives for {lifetime} s")


@requirement("authority.verify.verb")
def test_verify_prints_what_it_admitted_at_the_given_instant(cli):
    grant = {"table": "sales/*", "template": "by_city", "max_rows": 5}
    token = cli.mint(**grant, ttl=60, now="2031-03-01T09:00:00Z")

    report = verified(cli, token, at="2031-03-01T09:00:30Z")
    refusal = cli.refusal(*verifying(cli, token, at="2031-03-01T09:01:30Z"))

    assert report["subject"]["on_behalf_of"] == "user://reader"
    assert report["aud"] == cli.audience
    (printed,) = report["grants"]
    assert (printed["tables"], printed["templates"]) == (["sales/*"], ["by_city"])
    assert printed["max_rows"] == 5
    lifetime = datetime.fromisoformat(report["exp"]) - datetime.fromisoformat(report["iat"])
    assert lifetime.total_seconds() == 60
    assert "AuthorityExpired" in refusal.identifiers


@requirement("authority.verify.bad-signature")
def test_an_altered_credential_reads_nothing(analyst):
    # The genuine one goes first, so that a server which remembers admissions has seen it.
    admitted = analyst.query(TITLE)
    refusal = analyst.presenting(damage(analyst.credential)).admission_refusal(TITLE)

    assert admitted.rows == analyst.query(TITLE).rows == [["Handbook"]]
    assert "Handbook" not in refusal.text
    assert refusal.identifier == "SignatureInvalid"


@requirement("authority.verify.bad-signature")
def test_a_credential_from_an_unpinned_issuer_is_refused(cli):
    pin = another_pin(cli)
    token = cli.mint(issuer_key="another.seed")

    verified(cli, token, public_key=pin)
    refusal = cli.refusal(*verifying(cli, token))

    assert "SignatureInvalid" in refusal.identifiers


@requirement("authority.verify.bad-signature")
@advisory("upstream code")
def test_text_that_is_no_credential_has_a_bad_signature(cli):
    refusal = cli.refusal(*verifying(cli, "not a credential!"))

    assert "SignatureInvalid" in refusal.identifiers


@requirement("authority.verify.audience-mismatch")
def test_a_server_refuses_a_credential_for_another_audience(cli, notes):
    token = cli.mint(audience="contextful://kit-staging")

    server = cli.mcp(token, audience="contextful://kit-staging")
    refusal = refused_start(cli, token, audience="contextful://kit")

    assert server.query("SELECT note FROM notes").rows == [["kept"]]
    assert "AudienceMismatch" in refusal.identifiers
    assert refusal.stdout == ""


@requirement("authority.verify.audience-mismatch")
@advisory("upstream code")
def test_the_expected_audience_may_come_from_the_environment(cli):
    words = verifying(cli, cli.mint())

    cli.succeed(*words, variables={"CONTEXTFUL_AUDIENCE": cli.audience})
    refusal = cli.refusal(*words, variables={"CONTEXTFUL_AUDIENCE": "contextful://other"})

    assert "AudienceMismatch" in refusal.identifiers


@requirement("authority.verify.expired")
def test_a_credential_minted_to_end_a_minute_ago_is_refused(cli):
    five_minutes_ago = seconds_from_now(-300)

    verified(cli, cli.mint(now=five_minutes_ago, ttl=900))
    refusal = cli.refusal(*verifying(cli, cli.mint(now=five_minutes_ago, ttl=240)))

    assert "AuthorityExpired" in refusal.identifiers


@requirement("authority.verify.expired")
def test_an_expired_credential_reads_nothing(office, analyst):
    refusal = office.credential(tables=["documents"], expired=True).admission_refusal(TITLE)

    assert analyst.query(TITLE).rows == [["Handbook"]]
    assert "Handbook" not in refusal.text
    assert refusal.identifier == "AuthorityExpired"


@requirement("authority.verify.effect-boundary")
@slow
def test_a_credential_that_expires_in_a_session_stops_reading(office):
    path = listed_paths(office.caller("analyst"), "documents")[0]
    server, expired = short_session(office)

    while time.monotonic() < expired:
        if not isinstance(server.attempt("context.query", sql=TITLE), Answer):
            break
        time.sleep(0.1)

    for tool, arguments in (
        ("context.query", {"sql": TITLE}),
        ("context.query", {"sql": "SELECT 1"}),
        ("context.describe", {}),
        ("context.describe", {"table": "documents"}),
        ("context.files", {}),
        ("context.file", {"path": path}),
    ):
        assert server.call_refusal(tool, **arguments).identifier == "AuthorityExpired", tool


@requirement("authority.verify.pin-source#1,2")
def test_the_variable_gives_the_pins_only_when_the_flag_is_absent(cli):
    token, other = cli.mint(), another_pin(cli)
    variables = {PIN_VARIABLE: cli.public_key}

    cli.succeed(*verifying(cli, token, public_key=None), variables=variables)
    refusal = cli.refusal(*verifying(cli, token, public_key=other), variables=variables)

    assert "SignatureInvalid" in refusal.identifiers


@requirement("authority.verify.pin-source")
def test_any_pin_in_the_list_admits(cli):
    token, other = cli.mint(), another_pin(cli)

    first = cli.run(*verifying(cli, token, public_key=f"{cli.public_key},{other}"))
    last = cli.run(*verifying(cli, token, public_key=f"{other},{cli.public_key}"))

    assert (first.status, last.status) == (0, 0)


@requirement("authority.verify.key-set-unavailable")
def test_a_server_without_a_usable_pin_does_not_start(cli, notes):
    token = cli.mint()

    admitted = cli.mcp(token).query("SELECT note FROM notes")
    without = refused_start(cli, token, public_key=None)
    garbled = refused_start(cli, token, public_key="not-a-pin")

    assert admitted.rows == [["kept"]]
    assert "KeySetUnavailable" in without.identifiers
    assert "KeySetUnavailable" in garbled.identifiers


@requirement("authority.verify.local-peer-fallback")
def test_stdio_admits_a_long_lived_credential_without_a_proof(cli, notes):
    policy = f'default_audience = "{cli.audience}"\nmax_lifetime_secs = 86400\n'
    cli.write(".contextful/issuance.toml", policy)

    token = cli.mint(ttl=86400)

    cli.succeed(*cli.serving(), variables={"CONTEXTFUL_TOKEN": token})

    assert cli.mcp(token).query("SELECT note FROM notes").rows == [["kept"]]
