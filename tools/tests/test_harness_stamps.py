"""Labels that vary with the seed, and read as plain only in their own run."""

import pytest
from contextful_suite.harness.errors import KitFault
from contextful_suite.harness.stamps import Stamps

ROWS = [{"id": "evening", "note": "calm"}, {"id": 7}, {"id": None}]


def test_only_the_same_seed_reads_a_stamped_label_as_plain():
    own, other = Stamps(["*.id"], 1), Stamps(["*.id"], 2)
    landed, replayed = own.put_on("events", ROWS), other.put_on("events", ROWS)

    assert landed[0]["id"] != "evening"
    assert (landed[0]["note"], landed[1:]) == ("calm", ROWS[1:])
    assert own.take_off({"rows": landed}) == {"rows": ROWS}
    assert own.take_off({"rows": replayed}) != {"rows": ROWS}


@pytest.mark.parametrize(
    "arguments", [{"sql": "FROM events WHERE id = 'evening'"}, {"filter": {"id": ["evening"]}}]
)
def test_a_check_that_names_a_stamped_label_is_at_fault(arguments):
    stamps = Stamps(["events.id"], 1)
    stamps.put_on("events", ROWS)

    stamps.check_request({"arguments": {"sql": "FROM events WHERE note = 'calm'"}})
    with pytest.raises(KitFault, match="evening"):
        stamps.check_request({"arguments": arguments})
