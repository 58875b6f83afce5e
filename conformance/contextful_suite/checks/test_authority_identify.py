import pytest

from contextful_suite import advisory, requirement
from contextful_suite.checks.credentials import values_under, verified, verifying, with_block

MEMBERS = {
    "on_behalf_of": "user://analyst",
    "agent": "agent://reporter",
    "host": "host://laptop",
    "task": "task://quarterly",
    "zone": "on-prem:lab",
}


@requirement("authority.identify.subject-tuple")
def test_a_credential_carries_every_member_it_was_minted_with(cli):
    report = verified(cli, cli.mint(**MEMBERS, incognito=True))

    for member, value in MEMBERS.items():
        assert value in values_under(member, report)
    assert True in values_under("incognito", report)


@requirement("authority.identify.subject-tuple")
def test_one_subject_member_is_enough_and_no_other_is_invented(cli):
    report = verified(cli, cli.mint(on_behalf_of=None, zone=None, agent="agent://reporter"))

    assert [member for member in MEMBERS if values_under(member, report)] == ["agent"]
    assert True not in values_under("incognito", report)


@requirement("authority.identify.attestation")
def test_only_the_principal_is_verified(cli):
    report = verified(cli, cli.mint(**MEMBERS))

    attestations = {
        member: [word for word in values_under(member, report) if word in ("verified", "asserted")]
        for member in MEMBERS
    }

    assert attestations == {
        "on_behalf_of": ["verified"],
        "agent": ["asserted"],
        "host": ["asserted"],
        "task": ["asserted"],
        "zone": ["asserted"],
    }


@requirement("authority.identify.value-hygiene#1,2")
def test_subject_values_are_trimmed_and_otherwise_kept(cli):
    longest, awkward = "é" * 128, 'Say "hi"); sub("agent", \\ {x}'

    report = verified(
        cli, cli.mint(on_behalf_of="  user://Ana  ", agent=longest, host="h", task=awkward)
    )

    assert "user://Ana" in values_under("on_behalf_of", report)
    assert longest in values_under("agent", report)
    assert "h" in values_under("host", report)
    assert awkward in values_under("task", report)


@requirement("authority.identify.malformed-value")
@pytest.mark.parametrize(
    ("member", "good", "bad"),
    [
        pytest.param("on_behalf_of", "u", "", id="empty"),
        pytest.param("agent", "é" * 100, "é" * 128 + "x", id="257-bytes"),
        pytest.param("task", "two words", "two\nlines", id="control-character"),
    ],
)
def test_a_malformed_subject_value_is_not_signed(cli, member, good, bad):
    cli.mint(**{member: good})

    refusal = cli.refusal(*cli.minting(**{member: bad}))

    assert "AuthoritySubjectMalformed" in refusal.identifiers


@requirement("authority.identify.subject-missing")
def test_a_credential_that_names_nobody_is_not_admitted(cli):
    verified(cli, cli.mint(zone=None))

    # An issuer may decline to sign what no verifier would admit.
    outcome = cli.run(*cli.minting(on_behalf_of=None, zone=None))
    if outcome.status == 0:
        outcome = cli.refusal(*verifying(cli, outcome.stdout.strip()))

    assert "AuthoritySubjectMissing" in outcome.identifiers


@requirement("authority.identify.incognito#1,2")
def test_a_child_may_go_incognito_and_its_descendants_stay_so(cli):
    parent = cli.mint()
    child = cli.attenuate(parent, incognito=True)
    grandchild = cli.attenuate(child, table="notes")

    tokens = {"parent": parent, "child": child, "grandchild": grandchild}
    flags = {name: values_under("incognito", verified(cli, t)) for name, t in tokens.items()}

    assert [name for name in tokens if True in flags[name]] == ["child", "grandchild"]


@requirement("authority.identify.incognito")
@advisory("upstream code")
def test_an_appended_block_cannot_turn_incognito_off(cli):
    parent = cli.mint(incognito=True)
    verified(cli, with_block(cli, parent, "incognito(true);"))

    outcome = cli.run(*verifying(cli, with_block(cli, parent, "incognito(false);")))

    assert outcome.status != 0 or True in values_under("incognito", outcome.json)
