"""authority.mask: which masks a manifest may declare."""

import pytest

from contextful_suite import advisory, requirement
from contextful_suite.checks.credentials import ask_once
from contextful_suite.checks.policy_manifests import PolicyTrial

# The most characters of a hash, and of a token, that each class allows at the default crowd.
WIDEST = {"mrn": (4, 3), "ssn": (4, 3), "email": (5, 4), "phone": (5, 4)}
UNBOUNDED = ("completion", "phi", "prompt")
DIGESTS = ("hash", "tokenize")


class MaskTrial(PolicyTrial):
    """Tries entries on columns that all hold the text `secret`."""

    def __init__(self, cli, count=8):
        self.names = [f"c{place}" for place in range(count)]
        others = {"kind": "email", "size": 1, "unmasked": "in-the-clear"}
        super().__init__(cli, [others | dict.fromkeys(self.names, "secret")])

    def shown(self, *entries):
        columns = dict(zip(self.names, entries, strict=False))
        (row,) = self.serve(columns=columns).query(f"SELECT {', '.join(columns)} FROM notes").rows
        return row

    def widths(self, *entries):
        return [len(cell) for cell in self.shown(*entries)]

    def refused(self, *entries):
        return self.refusal(columns=dict(zip(self.names, entries, strict=False)))


@pytest.fixture
def trial(cli):
    return MaskTrial(cli)


def digest(strategy, kept=None, class_name=None, crowd=None):
    combine = kept and f"truncate:{kept}"
    entry = {"strategy": strategy, "combine": combine, "class": class_name, "crowd": crowd}
    return {key: value for key, value in entry.items() if value is not None}


def by_row(strategies=None, **selectors):
    strategies = strategies or {"email": "truncate:2"}
    return {"class": selectors, "strategies": strategies, "fallback": "drop"}


def first_read(trial, **policy):
    """All that a server prints, since a clash with the rows may surface at the start or later."""
    trial.declare(**policy)
    output = ask_once(trial.cli.mcp(trial.token, initialize=False), "SELECT * FROM notes")
    return output.stdout + output.stderr


@requirement("authority.mask.class-registry")
def test_each_of_the_seven_classes_is_accepted(trial):
    entries = [{"class": name, "strategy": "truncate:1"} for name in (*WIDEST, *UNBOUNDED)]

    assert trial.shown(*entries) == ["s"] * 7


@requirement("authority.mask.unknown-class")
def test_an_unknown_class_is_refused_with_or_without_a_strategy(trial):
    assert trial.shown({"class": "email", "strategy": "drop"}) == [""]
    for entry in ({"class": "e-mail", "strategy": "drop"}, {"class": "pii"}):
        assert "EnforceUnknownClass" in trial.refused(entry).identifiers


@requirement("authority.mask.digest-alone")
def test_a_whole_digest_is_only_for_an_unbounded_class(trial):
    whole = [digest(strategy, class_name=name) for name in UNBOUNDED for strategy in DIGESTS]

    assert trial.widths(*whole, digest("hash", 2, "ssn")) == [32, 20, 32, 20, 32, 20, 2]
    for name, strategy in zip(WIDEST, DIGESTS * 2, strict=True):
        refusal = trial.refused(digest(strategy, class_name=name))

        assert "EnforceDigestAloneOnExhaustibleClass" in refusal.identifiers


@requirement("authority.mask.combine-generalizes")
def test_combine_takes_truncate_alone(trial):
    assert trial.widths(digest("hash", 3)) == [3]
    for combine in ("hash", "tokenize", "bucket:3"):
        refusal = trial.refused({"strategy": "hash", "combine": combine})

        assert "EnforceCombineWithoutGeneralization" in refusal.identifiers


@requirement("authority.mask.cuts-nothing")
def test_combine_must_cut_at_least_one_character(trial):
    assert trial.widths(digest("hash", 31), digest("tokenize", 19)) == [31, 19]
    for entry in (digest("hash", 32), digest("tokenize", 20), digest("tokenize", 21)):
        assert "EnforceTruncationCutsNothing" in trial.refused(entry).identifiers


@requirement("authority.mask.crowd#2")
def test_a_crowd_below_1000_is_refused(trial):
    assert trial.widths(digest("hash", 2, "ssn", crowd=1000)) == [2]
    assert trial.refused(digest("hash", 2, "ssn", crowd=999)).stdout == ""


@requirement("authority.mask.crowd")
def test_the_crowd_defaults_to_1000(trial):
    # These two bracket the default: the first needs at most 1525, and the second at most 953.
    assert trial.widths(digest("hash", 4, "mrn")) == [4]
    assert "EnforceTruncationTooWide" in trial.refused(digest("hash", 5, "ssn")).identifiers


@requirement("authority.mask.truncation-ceiling#1,2")
def test_each_class_allows_its_widest_digest_and_no_wider(trial):
    limits = [
        (strategy, kept, name)
        for name, widths in WIDEST.items()
        for strategy, kept in zip(DIGESTS, widths, strict=True)
    ]

    assert trial.widths(*(digest(*limit) for limit in limits)) == [4, 3, 4, 3, 5, 4, 5, 4]
    for strategy, kept, name in limits:
        refusal = trial.refused(digest(strategy, kept + 1, name))

        assert "EnforceTruncationTooWide" in refusal.identifiers


@requirement("authority.mask.truncation-ceiling")
def test_a_larger_crowd_lowers_the_ceiling_of_each_class(trial):
    for name, power in {"mrn": 8, "ssn": 9, "email": 10, "phone": 10}.items():
        crowd = 10**power // 16**4

        assert trial.widths(digest("hash", 4, name, crowd=crowd)) == [4]
        refusal = trial.refused(digest("hash", 4, name, crowd=crowd + 1))
        assert "EnforceTruncationTooWide" in refusal.identifiers


@requirement("authority.mask.typed-strategy")
def test_vector_and_nested_columns_take_only_drop_and_binary_ones_drop_or_hash(cli):
    def masking(**strategies):
        return {name: {"strategy": strategy} for name, strategy in strategies.items()}

    row = {
        "vector": [0.5, 1],
        "tags": ["a"],
        "place": {"town": "Oslo"},
        "raw": "AQ==",
        "ink": "AQ==",
    }
    types = {"vector": "float32[2]", "tags": "list<utf8>", "place": "struct<town: utf8>"}
    trial = PolicyTrial(cli, [row], types=types | {"raw": "binary", "ink": "binary"})

    allowed = masking(vector="drop", tags="drop", place="drop", raw="drop", ink="hash")
    answer = trial.serve(columns=allowed).query(
        "SELECT vector, tags, place, raw, CAST(length(ink) AS INTEGER) FROM notes"
    )

    assert answer.rows == [[None, None, None, None, 32]]
    for name, strategy in (
        ("vector", "hash"),
        ("tags", "truncate:2"),
        ("place", "hash"),
        ("raw", "tokenize"),
    ):
        assert "EnforceStrategyOutsideType" in first_read(
            trial, columns=masking(**{name: strategy})
        )


@requirement("authority.mask.absent-column")
def test_a_mask_on_a_column_that_the_landed_table_lacks_is_refused(trial):
    assert trial.shown({"strategy": "drop"}) == [""]
    printed = first_read(trial, columns={"c00": {"strategy": "drop"}})

    assert "EnforceMaskOnAbsentColumn" in printed
    assert "secret" not in printed


@requirement("authority.mask.absent-column")
def test_a_table_with_no_rows_yet_may_mask_any_column(cli):
    cli.declare({"notes": {"policy": {"columns": {"later": {"strategy": "drop"}}}}})

    assert cli.mcp(cli.mint()).query("SELECT 1 FROM notes").rows == []


@requirement("authority.mask.masks-per-table#1,2")
def test_a_policy_may_have_128_column_entries_and_no_more(cli):
    trial = MaskTrial(cli, count=129)
    entries = [{"strategy": "drop"}] * 129

    assert trial.shown(*entries[:128]) == [""] * 128
    assert trial.refused(*entries).stdout == ""


@requirement("authority.mask.row-class-selector#2")
def test_giving_both_from_and_from_column_is_refused(trial):
    assert trial.shown(by_row(from_column="kind")) == ["se"]
    assert trial.refused(by_row(**{"from": "kind", "from_column": "kind"})).stdout == ""


@requirement("authority.mask.row-class-dependency")
@advisory("inferred")
def test_a_selector_that_is_absent_or_not_text_serves_no_row(trial):
    def served(selector):
        """Whether a read shows the stored value under this selector."""
        return "in-the-clear" in first_read(trial, columns={"c0": by_row(**{"from": selector})})

    assert served("kind")
    assert not served("size")
    assert not served("missing")


@requirement("authority.mask.digest-alone")
@advisory("inferred")
def test_a_strategy_chosen_by_row_may_not_be_a_whole_digest(trial):
    assert trial.shown(by_row({"prompt": "hash"}, from_column="kind")) == [""]
    refusal = trial.refused(by_row({"email": "hash"}, from_column="kind"))

    assert "EnforceDigestAloneOnExhaustibleClass" in refusal.identifiers
