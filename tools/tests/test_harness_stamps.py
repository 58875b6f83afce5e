"""Labels that vary with the seed, and read as plain only in their own run."""

import json

import pytest
from contextful_suite.harness.blueprint import Blueprint
from contextful_suite.harness.errors import KitFault
from contextful_suite.harness.stamps import Stamps

ROWS = [{"id": "evening", "note": "calm"}, {"id": 7}, {"id": None}]


def read(stamps, rows):
    return json.loads(stamps.take_off(json.dumps(rows).encode()))


def test_only_the_same_seed_reads_a_stamped_label_as_plain():
    own, other = (Stamps(Blueprint(stamped=["*.id"]), seed) for seed in (1, 2))
    landed, replayed = own.put_on("events", ROWS), other.put_on("events", ROWS)

    assert landed[0]["id"] != "evening"
    assert (landed[0]["note"], landed[1:]) == ("calm", ROWS[1:])
    assert read(own, landed) == ROWS
    assert read(own, replayed) != ROWS


@pytest.mark.parametrize(
    "arguments", [{"sql": "FROM events WHERE id = 'evening'"}, {"filter": {"id": ["evening"]}}]
)
def test_a_check_that_names_a_stamped_label_is_at_fault(arguments):
    stamps = Stamps(Blueprint(stamped=["events.id"]), 1)
    stamps.put_on("events", ROWS)

    stamps.check_request({"arguments": {"sql": "FROM events WHERE note = 'calm'"}})
    with pytest.raises(KitFault, match="evening"):
        stamps.check_request({"arguments": arguments})


def test_one_label_of_a_column_can_be_stamped_alone():
    stamps = Stamps(Blueprint(stamped=["events.id=evening"]), 1)

    evening, noon = stamps.put_on("events", [{"id": "evening"}, {"id": "noon"}])

    assert (stamps.markers, noon) == ([evening["id"]], {"id": "noon"})


def test_only_the_same_seed_reads_a_shifted_number_as_plain():
    own, other = (Stamps(Blueprint(shifted=["*.id"]), seed) for seed in (1, 2))
    landed, replayed = own.put_on("events", ROWS), other.put_on("events", ROWS)
    stored = landed[1]["id"]

    assert 7 < stored < 2**31
    assert read(own, landed) == ROWS
    assert read(own, replayed) != ROWS
    assert read(own, [str(stored), stored * 10]) == ["7", stored * 10]


@pytest.mark.parametrize("work", ["WHERE id = 7", "WHERE e.id NOT IN (7)", "JOIN notes USING (id)"])
def test_a_check_that_works_on_a_shifted_number_is_at_fault(work):
    stamps = Stamps(Blueprint(shifted=["events.id"]), 1)
    stamps.put_on("events", ROWS)

    stamps.check_request({"arguments": {"sql": "SELECT id FROM events ORDER BY id"}})
    with pytest.raises(KitFault, match=r"events\.id"):
        stamps.check_request({"arguments": {"sql": f"FROM events e {work}"}})


def test_each_marked_row_has_a_marker_of_its_own_which_its_twin_shares():
    def marks(seed):
        stamps = Stamps(Blueprint(marked=["events"]), seed)
        assert stamps.put_on("others", ROWS) == ROWS
        return [row["canary_id"] for _ in range(2) for row in stamps.put_on("events", ROWS)]

    assert len({*marks(1), *marks(2)}) == 12
    assert marks(1) == marks(1)
