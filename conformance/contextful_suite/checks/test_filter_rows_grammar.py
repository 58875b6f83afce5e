"""authority.filter-rows: which predicates a manifest may declare, and what they mean."""

from contextful_suite import requirement
from contextful_suite.checks.policy_manifests import PolicyTrial, ids
from contextful_suite.checks.predicate_cases import ROWS, SUBJECT, predicates
from contextful_suite.checks.properties import for_all

OUTSIDE = "EnforcePredicateOutsideGrammar"
MOST_BYTES = 4096

# Each production once, with the places in ROWS of the rows that it admits.
PRODUCTIONS = {
    "true": [0, 1, 2, 3, 4, 5],
    "false": [],
    "size = 3": [0],
    "size <> 3": [1, 2, 4],
    "size < 3": [2],
    "size <= 3": [0, 2],
    "size > 5": [4],
    "size >= 5": [1, 4],
    "4.5 < size": [1, 4],
    "flag = true": [0, 3],
    "word = 'it''s'": [2],
    'word = "other word"': [0],
    "size IN (0, 12)": [2, 4],
    "word NOT IN ('red', '')": [1, 2],
    "word LIKE '_e%'": [0],
    "word NOT LIKE '%ed%'": [2, 4],
    "word IS NULL": [3, 5],
    "flag IS NOT NULL": [0, 1, 3, 4],
    "lower(trim(word)) = 'red'": [0, 1],
    "upper(word) = 'RED'": [0],
    "length(word) = 4": [2],
    "coalesce(word, \"other word\", 'none') = 'none'": [5],
    "size = 0 OR size = 3 AND flag = true": [0, 2],
    "(size = 0 OR size = 3) AND flag = true": [0],
    "NOT size = 3 AND flag = false": [1, 4],
    "NOT (size = 3 OR flag = true)": [1, 4],
    '"other word" = subject.on_behalf_of': [3],
    "word = subject.task": [0],
    "subject.host = 'desk' AND subject.zone = 'on-prem:hq' AND size = 5": [1],
    "word = subject.agent OR NOT word = subject.agent": [],
    "coalesce(subject.agent, '') = word": [4],
}


def admitted_rows(cli, texts):
    """Judge many predicates under one policy, by giving each its own copy of the rows."""
    rows = [
        {"copy": copy, "place": place, **row}
        for copy in range(len(texts))
        for place, row in enumerate(ROWS)
    ]
    trial = PolicyTrial(cli, rows)
    trial.declare(rows={"predicate": side_by_side(texts)})
    server = trial.start(cli.mint(host="desk", **SUBJECT))

    admitted = {text: [] for text in texts}
    for copy, place in server.query('SELECT "copy", place FROM notes ORDER BY place').rows:
        admitted[texts[int(copy)]].append(int(place))
    return admitted


def side_by_side(texts):
    return " OR ".join(f'("copy" = {copy} AND ({text}))' for copy, text in enumerate(texts))


@requirement("authority.filter-rows.grammar")
def test_each_form_of_row_predicate_admits_the_rows_on_which_it_is_true(cli):
    assert admitted_rows(cli, list(PRODUCTIONS)) == PRODUCTIONS


@requirement("authority.filter-rows.grammar")
def test_random_predicates_agree_with_three_valued_logic(cli, seed):
    expected = {}

    @for_all(seed, predicates(), examples=30)
    def keep_if_it_fits(predicate):
        if len(side_by_side([*expected, predicate.text]).encode()) <= MOST_BYTES:
            expected[predicate.text] = [
                place for place, true in enumerate(predicate.values) if true
            ]

    assert admitted_rows(cli, list(expected)) == expected


@requirement("authority.filter-rows.outside-grammar")
def test_sql_beyond_the_predicate_grammar_is_refused(cli):
    trial = PolicyTrial(cli)

    assert ids(trial.serve(rows={"predicate": "id <> 2"}), "notes") == [1]
    for predicate in (
        "id != 2",
        "id + 1 = 2",
        "id IN (SELECT 1)",
        "md5(value) <> ''",
        "value = subject.email",
        "lower(value) LIKE 's%'",
        "true) OR (true",
    ):
        assert OUTSIDE in trial.refusal(rows={"predicate": predicate}).identifiers, predicate


@requirement("authority.filter-rows.outside-grammar")
def test_an_exception_keeps_to_the_grammar_and_its_condition_names_no_column(cli):
    def rows(when="subject.zone = 'on-prem:hq'", predicate="id = 1"):
        return {"predicate": "false", "exception": [{"when": when, "predicate": predicate}]}

    trial = PolicyTrial(cli)

    assert ids(trial.serve(rows=rows()), "notes") == [1]
    for fault in ({"when": "value = subject.zone"}, {"when": "1 != 2"}, {"predicate": "id != 2"}):
        assert OUTSIDE in trial.refusal(rows=rows(**fault)).identifiers, fault


@requirement("authority.filter-rows.predicate-size")
def test_a_predicate_may_have_4096_bytes_and_no_more(cli):
    def of_bytes(count):
        # Half of the bytes are in two-byte letters, so counting characters will not do.
        start = "id = 1 AND value <> '" + "é" * 1024
        return {"predicate": start + "x" * (count - len(start.encode()) - 1) + "'"}

    trial = PolicyTrial(cli, [{"id": 1, "value": "a"}, {"id": 2, "value": "b"}])

    assert ids(trial.serve(rows=of_bytes(MOST_BYTES)), "notes") == [1]
    assert OUTSIDE in trial.refusal(rows=of_bytes(MOST_BYTES + 1)).identifiers


@requirement("authority.filter-rows.membership-list")
def test_a_predicate_s_list_may_have_512_items_and_no_more(cli):
    def up_to(last):
        return {"predicate": f"id IN ({', '.join(str(item + 1) for item in range(last))})"}

    trial = PolicyTrial(cli, [{"id": 1}, {"id": 512}, {"id": 513}])

    assert ids(trial.serve(rows=up_to(512)), "notes") == [1, 512]
    assert OUTSIDE in trial.refusal(rows=up_to(513)).identifiers
