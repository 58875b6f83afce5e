"""The `token` verbs, as an operator runs them."""

import json
from pathlib import Path

import pytest
from contextful_ref.cli import main

AUDIENCE = "contextful://shop"


@pytest.fixture
def token(tmp_path, monkeypatch, capsys):
    """Run a verb in a project that has a key and a policy: stdout, or stderr if it `fails`."""

    def run(*arguments, fails=False):
        status = main(["token", *arguments])
        printed = capsys.readouterr()
        assert status == int(fails), printed.err
        return (printed.err if fails else printed.out).strip()

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CONTEXTFUL_AUDIENCE", raising=False)
    run("policy", "init", "--audience", AUDIENCE)
    monkeypatch.setenv("CONTEXTFUL_ISSUER_PUBKEY", run("keygen"))
    return run


def test_verify_shows_what_was_minted(token):
    minted = token(
        *("mint", "--on-behalf-of", " user://a ", "--zone", "on-prem:hq", "--table", "shop/*"),
        *("--max-rows", "5", "--ttl", "60", "--now", "2024-05-01T09:00:00Z"),
    )

    report = json.loads(token("verify", "--token", minted, "--at", "2024-05-01T09:01:00Z"))

    assert report["subject"] == {
        "on_behalf_of": "user://a",
        "zone": "on-prem:hq",
        "incognito": False,
    }
    assert report["attestations"] == {"on_behalf_of": "verified", "zone": "asserted"}
    assert report["grants"] == [{"actions": ["read"], "tables": ["shop/*"], "max_rows": 5}]
    assert (report["aud"], report["exp"]) == (AUDIENCE, "2024-05-01T09:01:00Z")
    late = token("verify", "--token", minted, "--at", "2024-05-01T09:01:01Z", fails=True)
    assert late.startswith("AuthorityExpired")


@pytest.mark.parametrize("value", ['x"); grant(1, "{}', "{term0}", "admin", "Łódź\\", "é" * 128])
def test_a_member_value_stays_text(token, value):
    declared = json.loads(token("introspect", "--token", token("mint", "--agent", value)))

    assert declared["authority"]["sub"]["agent"] == value
    assert declared["authority"]["grants"] == [{"actions": ["read"], "tables": []}]


@pytest.mark.parametrize(
    ("flags", "identifier"),
    [
        (["--agent", " "], "AuthoritySubjectMalformed"),
        (["--agent", "a\nb"], "AuthoritySubjectMalformed"),
        (["--agent", "\udcff"], "AuthoritySubjectMalformed"),
        (["--agent", "é" * 128 + "x"], "AuthoritySubjectMalformed"),
        (["--action", "READ"], "GrantActionUnknown"),
        (["--table", "a*b"], "GrantPatternMalformed"),
        (["--action", "write"], "IssuancePrincipalRequired"),
        (["--zone", "on-prem:*"], "IssuanceZoneWildcard"),
        (["--ttl", "3601"], "IssuanceLifetimeAboveCeiling"),
        (["--issuer-key", ".contextful/issuance.toml"], "IssuerKeyUnresolvable"),
    ],
)
def test_mint_names_its_refusal(token, flags, identifier):
    assert token("mint", *flags, fails=True).startswith(identifier)


def test_any_one_of_several_pins_admits_and_the_flag_beats_the_variable(token):
    other = token("keygen", "--out", "other.seed")
    curve = token("keygen", "--out", "curve.seed", "--algorithm", "ES256")
    minted = token("mint", "--agent", "a", "--issuer-key", "curve.seed")

    pins = f"{other.removeprefix('ed25519/').upper()}, {curve}"
    assert token("verify", "--token", minted.rstrip("="), "--public-key", pins)
    assert token("verify", "--token", minted, fails=True).startswith("SignatureInvalid")


def test_a_private_key_given_as_a_pin_is_not_echoed(token):
    secret = Path(".contextful/issuer.seed").read_text().strip()

    message = token("verify", "--token", "x", "--public-key", secret, fails=True)

    assert message.startswith("KeySetUnavailable")
    assert secret.partition("/")[2] not in message


def test_the_key_is_private_and_neither_it_nor_the_policy_is_overwritten(token):
    seed = Path(".contextful/issuer.seed")
    before = seed.read_bytes()

    assert "exists" in token("keygen", fails=True)
    assert "IssuancePolicyExists" in token("policy", "init", "--audience", "b", fails=True)
    assert (seed.read_bytes(), seed.stat().st_mode & 0o777) == (before, 0o600)


def test_files_saved_with_a_byte_order_mark_and_crlf_still_mint(token):
    for path in Path(".contextful").iterdir():
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")

    assert token("verify", "--token", token("mint", "--agent", "a"), "--audience", AUDIENCE)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--table", "items", "--tenant", "orders=a"], "not a table of its grant"),
        (["--table", "*", "--tenant", "order=a"], "no such table"),
        (["--template", "daily", "--tenant", "order=a"], "no such table"),
        (["--table", "*", "--tenant", "orders=a", "--tenant", "orders=b"], "one --tenant"),
        (["--grant", '{"tables": ["a"], "tables": ["*"]}'], "twice"),
        (["--grant", '{"tennant": {}}'], "ProfileElementUnrecognized"),
        (["--grant", "[]"], "takes an object"),
    ],
)
def test_a_slip_that_would_widen_a_grant_is_refused(token, flags, cause):
    Path("contextful.toml").write_text('[[pipeline.tables]]\nname = "orders"\npartition_by = ["t"]')

    assert token("mint", "--agent", "a", "--table", "*", "--tenant", "ORDERS=a=b")
    assert cause in token("mint", "--agent", "a", *flags, fails=True)


def test_flags_and_written_grants_add_up(token):
    minted = token("mint", "--agent", "a", "--table", "a", "--grant", '{"tables": ["b"]}')

    assert json.loads(token("verify", "--token", minted))["grants"] == [
        {"actions": ["read"], "tables": ["a"]},
        {"actions": ["read"], "tables": ["b"]},
    ]


def test_a_holder_key_matches_its_own_thumbprint_alone(token):
    thumbprint = token("keygen", "--holder", "--out", "holder.seed")
    token("keygen", "--holder", "--out", "other.seed")
    verify = ("verify", "--token", token("mint", "--agent", "a", "--holder", thumbprint))

    assert json.loads(token(*verify, "--holder-key", "holder.seed"))["cnf"] == {"jkt": thumbprint}
    assert "PossessionProofInvalid" in token(*verify, "--holder-key", "other.seed", fails=True)


def test_revoke_ends_earlier_credentials_only(token):
    earlier = token("mint", "--agent", "a")

    assert token("revoke") == "epoch 1"
    assert token("verify", "--token", earlier, fails=True).startswith("AuthorityRevoked")
    assert json.loads(token("verify", "--token", token("mint", "--agent", "a")))["epoch"] == 1
