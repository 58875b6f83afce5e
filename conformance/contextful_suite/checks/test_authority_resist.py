from contextful_suite import requirement

READ_TOOLS = {
    "context.describe",
    "context.execute_query",
    "context.file",
    "context.files",
    "context.lineage",
    "context.query",
    "context.reference",
    "context.subscribe",
    "corpus.retrieve",
    "memory.explain",
    "memory.recall",
    "memory.traverse",
}


@requirement("authority.resist.read-only-face#1,2")
def test_a_credential_that_may_write_gets_no_way_to_write(worlds):
    world = worlds.own(stamped=["notes.note"], tables={"notes": {}})
    world.land("notes", [{"note": "kept"}])
    writer = world.credential(actions=["read", "write", "execute", "admin", "forget"], tables=["*"])

    insert = writer.refusal("INSERT INTO notes (note) VALUES ('added')")
    delete = writer.refusal("DELETE FROM notes")

    assert set(writer.tools()) - READ_TOOLS == set()
    assert (insert.identifier, delete.identifier) == ("StatementNotReadOnly",) * 2
    assert writer.query("SELECT note FROM notes").rows == [["kept"]]
