from contextful_suite import requirement


@requirement("authority.filter-rows.default-deny")
def test_a_table_that_appears_later_is_closed_unless_a_pattern_covers_it(worlds):
    world = worlds.own(tables={"notes": {}})
    narrow, wide = world.credential(tables=["notes"]), world.credential(tables=["*"])

    world.declare({"memos": {}})
    world.land("memos", [{"memo": "new"}])

    assert wide.query("SELECT memo FROM memos").rows == [["new"]]
    assert narrow.refusal("SELECT memo FROM memos").identifier == "EnforceUnknownRelation"
