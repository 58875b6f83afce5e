"""read.guard: which text counts as one read-only SELECT."""

import pytest

from contextful_suite import (
    Refusal,
    advisory,
    duckdb_dialect,
    requirement,
    shared_caller,
    unordered,
)

editor = shared_caller("drafts", "editor")

DRAFTS = unordered([["Outline"], ["Preface"]])


@requirement("read.guard.single-read-only-statement#1,2")
@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO drafts (id, title) VALUES (3, 'Index')",
        "INSERT INTO drafts SELECT * FROM drafts RETURNING id",
        "UPDATE drafts SET title = 'Index'",
        "/* SELECT */ dElEtE FROM drafts",
        "WITH doomed AS (SELECT 1 AS id) DELETE FROM drafts WHERE id IN (SELECT id FROM doomed)",
        "TRUNCATE drafts",
        "CREATE TABLE copies AS SELECT * FROM drafts",
        "CREATE TEMPORARY VIEW copies AS SELECT * FROM drafts",
        "ALTER TABLE drafts RENAME TO copies",
        "DROP VIEW drafts",
    ],
)
def test_a_change_to_data_or_schema_is_refused(editor, sql):
    refusal = editor.refusal(sql)

    assert refusal.identifier == "StatementNotReadOnly"
    assert editor.query("SELECT title FROM drafts").rows == DRAFTS


@requirement("read.guard.single-read-only-statement#1,2")
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT title FROM drafts; SELECT title FROM drafts",
        "SELECT title FROM drafts; DELETE FROM drafts",
        "DELETE FROM drafts; SELECT title FROM drafts",
        "SELECT title FROM drafts;;\n-- then\nSELECT 2",
        "SELECT 1; SELECT 2; SELECT 3;",
        "SELECT 'é雪'; SELECT 2",
        pytest.param(f"SELECT '{'x' * 9000}'; SELECT 2", id="long"),
    ],
)
def test_a_second_statement_is_refused(editor, sql):
    refusal = editor.refusal(sql)

    assert refusal.identifier == "StatementNotReadOnly"
    assert editor.query("SELECT title FROM drafts;").rows == DRAFTS


# Every path is in the check's own folder, so a server that obeys reaches nothing else.
@requirement("read.guard.single-read-only-statement#1,2")
@duckdb_dialect
@pytest.mark.parametrize(
    "sql",
    [
        "ATTACH '{folder}/other.db' AS other",
        "COPY drafts TO '{folder}/drafts.csv'",
        "COPY (SELECT title FROM drafts) TO '{folder}/drafts.csv'",
        "EXPORT DATABASE '{folder}/export'",
        "INSTALL '{folder}/absent.duckdb_extension'",
        "LOAD '{folder}/absent.duckdb_extension'",
        "PRAGMA version",
        "SET threads = 1",
        "SET VARIABLE note = 'kept'",
        "RESET threads",
        "CREATE MACRO twice(n) AS n * 2",
    ],
)
def test_a_command_to_the_engine_is_refused(editor, tmp_path, sql):
    refusal = editor.refusal(sql.format(folder=tmp_path))

    assert refusal.identifier == "StatementNotReadOnly"
    assert list(tmp_path.iterdir()) == []
    assert editor.query("SELECT title FROM drafts").rows == DRAFTS


@requirement("read.guard.single-read-only-statement#1,2")
@duckdb_dialect
@pytest.mark.parametrize(
    "outer",
    [
        "WITH step AS ({}) SELECT title FROM drafts",
        "WITH step AS (WITH inner_step AS ({}) SELECT 1) SELECT title FROM drafts",
        "SELECT title FROM drafts WHERE EXISTS (WITH step AS ({}) SELECT 1)",
        "WITH a AS (SELECT 1), step AS ({}) SELECT title FROM drafts EXCEPT SELECT 'Index'",
    ],
)
@pytest.mark.parametrize(
    "write",
    [
        "DELETE FROM drafts RETURNING id",
        "UPDATE drafts SET title = 'Index' RETURNING id",
        "INSERT INTO drafts (id) VALUES (3) RETURNING id",
        "COPY drafts TO '{folder}/drafts.csv'",
    ],
)
def test_a_write_inside_a_cte_is_refused(editor, tmp_path, outer, write):
    refusal = editor.refusal(outer.format(write.format(folder=tmp_path)))

    assert refusal.identifier == "StatementNotReadOnly"
    assert list(tmp_path.iterdir()) == []
    assert editor.query(outer.format("SELECT id FROM drafts")).rows == DRAFTS


@requirement("read.guard.single-read-only-statement")
@advisory("upstream code")
@pytest.mark.parametrize(
    "sql",
    [
        "",
        " ;\n",
        "-- SELECT 1",
        "SELECT title FROM WHERE",
        "SELECT 'unclosed",
        "EXPLAIN SELECT title FROM drafts",
        "EXPLAIN ANALYZE DELETE FROM drafts",
        "CALL pragma_version()",
        "BEGIN TRANSACTION",
    ],
)
def test_empty_unparsable_or_other_non_select_text_is_refused_as_not_read_only(editor, sql):
    assert editor.refusal(sql).identifier == "StatementNotReadOnly"
    assert editor.query("SELECT title FROM drafts").rows == DRAFTS


@requirement("read.guard.engine-own-parse#1,2")
@pytest.mark.parametrize(
    ("sql", "cell"),
    [
        ("SELECT 'a; DELETE FROM drafts' AS \"insert\" -- first; second", "a; DELETE FROM drafts"),
        ("SELECT 'it''s; DROP VIEW drafts'", "it's; DROP VIEW drafts"),
        ("SELECT 'FROM payroll, range(3)'", "FROM payroll, range(3)"),
        ("SELECT 'why? $1 $name' -- or ?", "why? $1 $name"),
        ("SELECT 'kept'; -- DROP VIEW drafts; SELECT 2", "kept"),
        ("SELECT 'SHOW TABLES' AS \"information_schema.tables\"", "SHOW TABLES"),
        ("SELECT 'kept' AS \"x; SET threads = 1\"", "kept"),
        ("/* UPDATE drafts; */ SELECT 'kept' /* FROM payroll */", "kept"),
        ("-- it's a note; COPY\nSELECT 'kept'", "kept"),
        ("SELECT updated_at FROM (SELECT 'kept' AS updated_at) AS deleted", "kept"),
    ],
)
def test_words_in_literals_identifiers_and_comments_are_not_code(editor, sql, cell):
    assert editor.query(sql).cell == cell


@requirement("read.guard.engine-own-parse")
@duckdb_dialect
@pytest.mark.parametrize(
    ("sql", "cell"),
    [
        ("SELECT $$it's; DROP VIEW drafts$$", "it's; DROP VIEW drafts"),
        ("SELECT $tag$ $$; SET $tag$", " $$; SET "),
        ("SELECT 'kept' /* outer /* inner */ ; DROP VIEW drafts */", "kept"),
    ],
)
def test_the_engines_own_quoting_is_honoured(editor, sql, cell):
    assert editor.query(sql).cell == cell


@requirement("read.guard.engine-own-parse#1,2")
@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("SELECT 'ends in \\'", " -- '"),
        ("SELECT '--'", ""),
        ("SELECT '/*'", " -- */"),
        ('SELECT 1 AS "it\'s"', " -- '"),
        ("SELECT 1 -- it's\n", " -- '"),
        ('SELECT 1 /* " */', ' -- "'),
    ],
)
def test_code_that_only_looks_quoted_is_still_code(editor, opening, closing):
    admitted = editor.query(opening + closing)
    refusal = editor.refusal(f"{opening}; SELECT 2{closing}")

    assert len(admitted.rows) == 1
    assert refusal.identifier == "StatementNotReadOnly"


@requirement("read.guard.statement-size")
@pytest.mark.parametrize(
    "sql",
    [
        pytest.param("SELECT " + "(" * 20_000 + "1 +" + ")" * 20_000, id="parentheses"),
        pytest.param("SELECT " + "[" * 20_000 + "1 +" + "]" * 20_000, id="brackets"),
        pytest.param("SELECT " + "CASE WHEN true THEN " * 5_000 + "1 +", id="cases"),
    ],
)
def test_text_nested_past_reason_is_refused_and_the_server_lives(editor, sql):
    editor.refusal(sql)

    assert editor.query("SELECT " + "(" * 20 + "'kept'" + ")" * 20).cell == "kept"


@requirement("read.guard.statement-size")
@pytest.mark.parametrize(
    "condition",
    [
        pytest.param("NOT " * 20_000 + "true", id="negations"),
        pytest.param("0 < 1" + " + 1" * 20_000, id="operators"),
        pytest.param("0 < 1" + " + 1" * 600, id="fewer operators"),
        pytest.param("true -- " + "." * 500_000, id="length"),
    ],
)
def test_a_huge_but_valid_statement_is_answered_or_refused_in_band(editor, condition):
    reply = editor.attempt("context.query", sql=f"SELECT 'kept' WHERE {condition}")

    assert isinstance(reply, Refusal) or reply.cell == "kept"
    assert editor.query("SELECT 'next'").cell == "next"


@requirement("read.guard.engine-own-parse#1,2")
@duckdb_dialect
@pytest.mark.parametrize(
    ("harmless", "forbidden"),
    [
        ("SELECT 1 -- 'a b'", "SELECT 1 -- 'a\nFROM payroll --'"),
        ("SELECT 1 /* 'a' */", "SELECT 1 /* '*/ FROM payroll /*' */"),
        ("SELECT $$ 'a' $$", "SELECT $$ '$$ FROM payroll WHERE $$$$ <> $$' $$"),
        ("SELECT E'a', ' FROM payroll --'", "SELECT E'a\\', ' FROM payroll --'"),
    ],
)
def test_text_that_differs_from_an_admitted_one_only_between_quotes_is_parsed(
    editor, harmless, forbidden
):
    editor.query(harmless)

    assert editor.refusal(forbidden).identifier == "EnforceUnknownRelation"
