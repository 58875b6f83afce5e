"""store.index: how a snapshot is split into partitions."""

import re

import pytest

from contextful_suite import advisory, requirement, unordered
from contextful_suite.checks.store_files import files, ids, landing_or_fold_refusal

BY_REGION = {"partition_by": ["region"]}
TWO_REGIONS = [{"id": "a", "region": "north"}, {"id": "b", "region": "south"}]


def partitions(cli, table):
    """The `column=value` folders of each listed part."""
    return {"/".join(re.findall(r"[^/]+=[^/]*", path)) for path in files(cli, table)}


@requirement("store.index.partitioning#1,2")
def test_a_snapshot_is_split_in_the_declared_order_and_a_run_is_not(cli):
    cli.declare({"sales": {"partition_by": ["region", "channel"]}})
    rows = [["north", "shop"], ["north", "web"], ["south", "web"], ["south", "web"]]
    cli.land("sales", [{"region": region, "channel": channel} for region, channel in rows])
    landed = partitions(cli, "sales")

    cli.fold("sales")

    assert landed == {""}
    assert partitions(cli, "sales") == {
        "region=north/channel=shop",
        "region=north/channel=web",
        "region=south/channel=web",
    }
    assert cli.query("SELECT region, channel FROM sales").rows == unordered(rows)


@requirement("store.index.partitioning#2")
def test_a_table_is_not_partitioned_unless_it_says_so(cli):
    cli.declare({"sales": {}})
    cli.land("sales", TWO_REGIONS)

    cli.fold("sales")

    assert partitions(cli, "sales") == {""}


@requirement("store.index.partitioning")
def test_awkward_partition_values_are_escaped_and_read_back_unchanged(cli):
    regions = ["a/b", "a%2Fb", "007", "7", "*", "", "NULL", None]
    cli.declare({"sales": BY_REGION})
    cli.land("sales", [{"region": region} for region in regions])

    cli.fold("sales")

    assert cli.query("SELECT region FROM sales").column("region") == unordered(regions)
    assert {"region=a%2Fb", "region=__HIVE_DEFAULT_PARTITION__"} <= partitions(cli, "sales")


@requirement("store.index.partition-type")
@pytest.mark.parametrize(
    ("kind", "value"), [("binary", "AQI="), ("float32[2]", [1, 2])], ids=["binary", "vector"]
)
def test_bytes_and_vectors_cannot_partition_a_table(cli, kind, value):
    rows, columns = [{"region": "north", "mark": value}], {"mark": kind}
    cli.declare({"sales": {"partition_by": ["mark"], "columns": columns}})
    refusal = landing_or_fold_refusal(cli, "sales", rows)

    cli.declare({"sales": {**BY_REGION, "columns": columns}})
    cli.land("sales", rows)
    cli.fold("sales")

    assert "StorePartitionColumnType" in refusal.identifiers


@requirement("store.index.partition-warnings")
def test_tiny_partitions_do_not_fail_a_fold(cli):
    cli.declare({"sales": BY_REGION})
    cli.land("sales", TWO_REGIONS)

    cli.fold("sales")

    assert ids(cli, "sales") == ["a", "b"]


@requirement("store.index.partition-warnings")
@advisory("inferred")
def test_a_fold_warns_of_tiny_partitions_on_stderr(cli):
    cli.declare({"splintered": BY_REGION, "undivided": {}})
    cli.land("splintered", TWO_REGIONS)
    cli.land("undivided", TWO_REGIONS)

    assert "splintered" in cli.fold("splintered").stderr
    assert "undivided" not in cli.fold("undivided").stderr
