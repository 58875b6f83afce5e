"""Publishing a snapshot whose staged files go missing while they are being written."""

import pytest
from contextful_ref.base import disk
from contextful_ref.base.errors import Refusal
from contextful_ref.ingest.snapshots import publish
from contextful_ref.store.state import Store


def test_a_staged_file_that_vanishes_is_a_partial_snapshot(tmp_path):
    with pytest.raises(Refusal, match=r"StorePartialSnapshot.*indexes/title"):
        publish(Store(tmp_path), "t", "snapshot-1", lambda at: disk.sync(at / "indexes/title"))

    assert list(tmp_path.rglob("snapshot-*")) == []


def test_a_missing_file_elsewhere_is_no_partial_snapshot(tmp_path):
    with pytest.raises(FileNotFoundError):
        publish(Store(tmp_path), "t", "snapshot-1", lambda _: disk.sync(tmp_path / "part"))
