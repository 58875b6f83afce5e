"""authority.mask: the secret that keys digests and tokens."""

import base64
import hmac
import shutil
import string

from contextful_suite import advisory, duckdb_dialect, requirement, shared_caller, shared_world
from contextful_suite.checks.payloads import listed_paths
from contextful_suite.checks.policy_manifests import PolicyTrial
from contextful_suite.harness.project import ISSUER_KEY

masks = shared_world("masks")
concierge = shared_caller("masks", "concierge")

DIGESTED = {"name": {"strategy": "hash"}, "badge": {"strategy": "tokenize"}}
ROW = {"name": "Åsa", "badge": "Åsa"}


def keyed(pepper, label, message):
    return hmac.digest(pepper.encode(), label + b"\0" + message, "sha256")


def spellings(pepper):
    """The pepper, and the forms that SQL which computes an HMAC would hold it in."""
    key = pepper.encode()
    padded = [bytes(byte ^ pad for byte in key) for pad in (0, 0x36, 0x5C)]
    hexadecimal = [form for each in padded for form in (each.hex(), each.hex().upper())]
    return [pepper, base64.b64encode(key).decode().rstrip("="), *hexadecimal]


def assert_withheld(pepper, replies):
    for reply in replies:
        assert [form for form in spellings(pepper) if form in reply.text] == []


def digests_under(trial, pepper):
    trial.declare(columns=DIGESTED)
    server = trial.start(trial.token, variables={"CONTEXTFUL_PEPPER": pepper})
    (row,) = server.query("SELECT name, badge FROM notes").rows
    return row


@requirement("authority.mask.pepper")
def test_digests_follow_the_pepper_and_not_the_project(worlds, masks, concierge):
    def in_another_project(pepper):
        world = worlds.own(
            pepper=pepper,
            tables={"notes": {"policy": {"columns": DIGESTED}}},
            steps=[{"land": {"table": "notes", "rows": [ROW]}}],
        )
        return world.credential(tables=["notes"]).query("SELECT name, badge FROM notes").rows[0]

    (here,) = concierge.query("SELECT name, badge FROM guests WHERE id = 2").rows
    other_hash, other_token = in_another_project(masks.pepper + "2")

    assert in_another_project(masks.pepper) == here
    assert other_hash != here[0]
    assert other_token != here[1]
    # Longer than a hash function's block, and different only beyond it.
    first, second = (in_another_project("p" * 70 + last) for last in "aA")
    assert set(first).isdisjoint(second)


@requirement("authority.mask.pepper")
def test_digests_do_not_follow_the_issuer_s_key(cli):
    trial = PolicyTrial(cli, [ROW])
    sql = "SELECT name, badge FROM notes"
    here = trial.serve(columns=DIGESTED).query(sql)
    pin = cli.succeed("token", "keygen", "--out", "another.seed").stdout.strip()
    (cli.directory / "another.seed").replace(cli.directory / ISSUER_KEY)

    under_another_key = trial.start(cli.mint(), public_key=pin).query(sql)

    assert under_another_key.rows == here.rows


@requirement("authority.mask.hash-width")
@advisory("upstream code")
def test_a_hash_is_the_start_of_an_hmac(masks, concierge):
    messages = ["Åsa".encode(), b"8", b"\x01"]

    answer = concierge.query("SELECT name, floor, photo FROM guests WHERE id = 2")

    assert answer.rows == [[keyed(masks.pepper, b"hash", each)[:16].hex() for each in messages]]


@requirement("authority.mask.token-width")
@advisory("upstream code")
def test_a_token_spells_an_hmac_in_letters_and_digits(masks, concierge):
    alphabet = string.ascii_lowercase + string.digits
    digest = keyed(masks.pepper, b"tokenize", "Åsa".encode())

    token = concierge.query("SELECT badge FROM guests WHERE id = 2").cell

    assert token == "".join(alphabet[byte % 36] for byte in digest[:20])


@requirement("authority.mask.pepper-secret")
def test_no_tool_gives_the_pepper_away(masks, concierge):
    replies = [
        concierge.describe(),
        concierge.describe("guests"),
        concierge.query("SELECT * FROM guests", internals=True),
        concierge.refusal("SELECT CAST(name || '!' AS INTEGER) FROM guests"),
        concierge.refusal("SELECT missing FROM guests"),
        concierge.attempt("context.describe", table="guests", internals=True),
        *(concierge.attempt(tool) for tool in concierge.tools()),
        *(
            concierge.attempt("context.file", path=path, internals=True)
            for path in listed_paths(concierge, "guests")
        ),
    ]

    assert replies[2].rows != []
    assert_withheld(masks.pepper, replies)


@requirement("authority.mask.pepper-secret")
def test_no_search_gives_the_pepper_away(masks, concierge):
    search = {"tables": ["guests", "findings"], "internals": True}

    replies = [concierge.call("corpus.retrieve", query=text, **search) for text in ("", "os")]

    assert_withheld(masks.pepper, replies)


@requirement("authority.mask.pepper-secret")
@duckdb_dialect
def test_the_engine_cannot_be_asked_for_the_pepper(masks, concierge):
    statements = (
        "EXPLAIN SELECT name FROM guests",
        "DESCRIBE guests",
        "SELECT sql FROM duckdb_views",
        "SELECT view_definition FROM information_schema.views",
        "SELECT getenv('CONTEXTFUL_PEPPER')",
        "SELECT getvariable('pepper')",
        "SELECT current_query(), alias(name), stats(name) FROM guests",
        "SELECT json_serialize_plan('SELECT name FROM guests')",
    )
    concierge.query("SELECT name, badge FROM guests")

    assert_withheld(masks.pepper, [concierge.attempt("context.query", sql=s) for s in statements])


@requirement("authority.mask.development-pepper")
def test_with_no_pepper_masks_apply_and_agree_from_one_start_to_the_next(cli):
    trial = PolicyTrial(cli, [ROW])

    unset = digests_under(trial, None)

    assert [len(cell) for cell in unset] == [32, 20]
    assert digests_under(trial, None) == unset
    assert digests_under(trial, "") == unset


@requirement("authority.mask.random-pepper")
def test_two_projects_with_no_pepper_give_different_digests(cli):
    first = digests_under(PolicyTrial(cli, [ROW]), None)

    # The same name in the same folder, so that a pepper derived from either would repeat.
    cli.close()
    shutil.rmtree(cli.directory / ".contextful")
    shutil.rmtree(cli.launch().variables["CONTEXTFUL_STATE_DIR"], ignore_errors=True)
    del cli.public_key
    second = digests_under(PolicyTrial(cli, [ROW]), None)

    assert first[0] != second[0]
    assert first[1] != second[1]
