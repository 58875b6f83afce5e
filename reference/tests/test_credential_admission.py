"""Admission of tokens that `token mint` would never write, and what a grant then allows."""

import base64
import random

import pytest
from biscuit_auth import Biscuit, BiscuitBuilder, BlockBuilder, KeyPair
from contextful_ref.authority.credential import Credential, Subject
from contextful_ref.authority.grant import Grant
from contextful_ref.authority.verification import introspect, verify
from contextful_ref.base.errors import Refusal

KEYS = KeyPair()
SOUND = """
    profile(1); iss("i"); aud("a"); jti("j"); iat(0); exp(9999999999); alg("Ed25519");
    rev("rev://j", 0); sub("agent", "x");
"""


def signed(source, **parameters):
    return BiscuitBuilder(source, parameters).build(KEYS.private_key).to_base64()


def refusal(token, audience="a"):
    with pytest.raises(Refusal) as caught:
        verify(token, [KEYS.public_key], audience).check_standing()
    return caught.value.identifier


def test_the_sound_token_is_admitted_for_its_audience_alone():
    assert verify(signed(SOUND), [KEYS.public_key], "a").credential.token_id == "j"
    assert refusal(signed(SOUND), "b") == "AudienceMismatch"


@pytest.mark.parametrize(
    ("source", "identifier"),
    [
        (SOUND + 'colour("red");', "ProfileElementUnrecognized"),
        (SOUND + 'sub("agent", "y");', "ProfileElementUnrecognized"),
        (SOUND + 'sub("team", "y");', "ProfileElementUnrecognized"),
        (SOUND + 'grant(1, "{}");', "ProfileElementUnrecognized"),
        (SOUND + 'sub("host", $x) <- jti($x);', "ProfileElementUnrecognized"),
        (SOUND + "check if true;", "ProfileElementUnrecognized"),
        (SOUND + "time(1);", "ProfileReservedFact"),
        (SOUND + "".join(f'grant({n}, "{{}}");' for n in range(1000)), "ProfileEvaluationBudget"),
        (SOUND.replace("profile(1)", "profile(2)"), "ProfileVersionUnsupported"),
        (SOUND.replace("exp(9999999999);", ""), "ProfileElementUnrecognized"),
        (SOUND.replace("iat(0)", "iat(-1)"), "ProfileElementUnrecognized"),
        (SOUND.replace('aud("a");', ""), "AudienceMismatch"),
        (SOUND.replace('sub("agent", "x");', ""), "AuthoritySubjectMissing"),
    ],
    ids=lambda text: text[-30:].strip(),
)
def test_a_token_outside_the_profile_is_refused(source, identifier):
    assert refusal(signed(source)) == identifier


@pytest.mark.parametrize(
    ("grant", "identifier"),
    [
        ('{"tenant": {"table": "t"}}', "ProfileElementUnrecognized"),
        ('{"tables": "*"}', "ProfileElementUnrecognized"),
        ('{"max_rows": true}', "ProfileElementUnrecognized"),
        ('{"max_columns": 1}', "ProfileElementUnrecognized"),
        ("[", "ProfileElementUnrecognized"),
    ],
)
def test_a_grant_that_cannot_be_enforced_is_refused(grant, identifier):
    assert refusal(signed(SOUND + "grant(0, {grant});", grant=grant)) == identifier


def test_a_further_block_is_shown_though_it_would_be_refused():
    parent = Biscuit.from_base64(signed(SOUND), KEYS.public_key)
    child = parent.append(BlockBuilder('exp(5); sub("task", "t");')).to_base64()

    assert introspect(child)["blocks"] == [{"exp": 5, "sub": {"task": "t"}}]
    assert refusal(child) == "AuthoritySubjectRebound"


def test_a_damaged_token_is_refused_and_never_crashes_introspection():
    whole = base64.urlsafe_b64decode(signed(SOUND))
    chance = random.Random(1)
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= chance.randrange(1, 256)
        cut = base64.urlsafe_b64encode(whole[:position]).decode()
        assert refusal(cut) == "SignatureInvalid"
        try:
            declared = introspect(base64.urlsafe_b64encode(damaged).decode())
        except Refusal:
            continue
        assert declared["authority"]["profile"] == 1


def test_actions_and_tables_of_different_grants_do_not_combine():
    reading = Grant(actions=("read",), tables=("a/*",), templates=("daily",))
    writing = Grant(actions=("write",), tables=("b",), templates=("*",))
    credential = Credential("j", Subject(agent="x"), (reading, writing), expires_at=0)

    assert credential.covering("read", "a/b/c") == (reading,)
    assert not credential.allows("read", "a")
    assert not credential.allows("read", "b")
    assert not credential.allows("write", "bb")
    assert credential.template_grants("daily") == (reading,)
    assert not credential.allows_template("weekly")
