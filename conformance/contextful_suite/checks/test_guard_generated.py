"""read.guard: statements that Hypothesis nests from the hosts, with one relation put in a place.

`GENERATED_EXAMPLES` sets how many are drawn for each check. Each example is three statements.
"""

import os

import pytest
from hypothesis import strategies as st

from contextful_suite import duckdb_dialect, requirement, shared_caller, unordered
from contextful_suite.checks.hosts import ENGINE_HOSTS, HOSTS, nested, with_relation
from contextful_suite.checks.properties import for_all

EXAMPLES = int(os.environ.get("GENERATED_EXAMPLES", "10"))

restricted = shared_caller("generated-policy", "reader")


def statements(hosts):
    """Up to three hosts, each inside the one before, and the place for the relation."""
    places = st.integers(0, 255)
    return st.tuples(
        st.lists(st.tuples(st.sampled_from(hosts), places), min_size=1, max_size=3), places
    )


def assert_refused_beside_its_twin(caller, seed, hosts, forbidden, twin, identifier):
    @for_all(seed, statements(hosts), st.sampled_from(forbidden), examples=EXAMPLES)
    def holds(drawn, relation):
        tree, place = nested(drawn[0]), drawn[1]
        expected = caller.query(with_relation(tree, place, "documents")).rows

        assert caller.query(with_relation(tree, place, twin)).rows == unordered(expected)
        assert caller.refusal(with_relation(tree, place, relation)).identifier == identifier


DIALECTS = pytest.mark.parametrize(
    "hosts",
    [HOSTS, pytest.param(HOSTS + ENGINE_HOSTS, marks=duckdb_dialect)],
    ids=["any", "duckdb"],
)


@requirement("read.guard.whole-tree-walk")
@DIALECTS
def test_an_ungranted_table_is_found_at_any_depth(analyst, seed, hosts):
    forbidden = [
        "payroll",
        '"payroll"',
        "(WITH payroll AS (SELECT id FROM payroll) SELECT * FROM payroll)",
    ]
    twin = "(WITH payroll AS (SELECT id FROM documents) SELECT * FROM payroll)"

    assert_refused_beside_its_twin(analyst, seed, hosts, forbidden, twin, "EnforceUnknownRelation")


@requirement("read.guard.table-function")
@DIALECTS
def test_a_table_function_is_found_at_any_depth(analyst, seed, hosts):
    forbidden = ["(SELECT * FROM generate_series(1, 3) AS n (id))", "read_csv('absent.csv')"]
    twin = "(SELECT * FROM (VALUES (1), (2), (3)) AS generate_series (id))"

    assert_refused_beside_its_twin(analyst, seed, hosts, forbidden, twin, "TableFunctionRefused")


@requirement("read.guard.errors-quote-no-hidden-value")
@duckdb_dialect
def test_an_expression_that_fails_on_a_hidden_row_succeeds_at_any_depth(restricted, seed):
    probes = [
        "(SELECT id FROM notes WHERE CAST(code AS INTEGER) > 0)",
        "(SELECT CAST(code AS INTEGER) AS id FROM notes)",
        "(SELECT id FROM notes WHERE CASE WHEN id > 3 THEN code::INTEGER > 0 ELSE true END)",
        "(SELECT n.id FROM notes n JOIN documents d ON d.id = n.code::INTEGER)",
    ]
    assert restricted.query("SELECT id FROM notes").rows == unordered([[1], [2], [3]])

    @for_all(seed, statements(HOSTS + ENGINE_HOSTS), st.sampled_from(probes), examples=EXAMPLES)
    def holds(drawn, probe):
        tree, place = nested(drawn[0]), drawn[1]
        expected = unordered(restricted.query(with_relation(tree, place, "documents")).rows)

        assert restricted.query(with_relation(tree, place, "notes")).rows == expected
        assert restricted.query(with_relation(tree, place, probe)).rows == expected
