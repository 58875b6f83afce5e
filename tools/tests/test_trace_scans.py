import pytest
from contextful_kit.problems import KitError
from contextful_kit.trace import markers, tags


@pytest.mark.parametrize(
    "comment",
    ["# {}", "\t// {}", "/// {}", "-- {}", "/* {} */", " * {}", ";; {}", "(* {} *)", "<!-- {} -->"],
)
def test_tags_are_found_in_any_languages_comments(tmp_path, comment):
    line = comment.format("spec: a.b.one, a.b.two@0123abcd")
    (tmp_path / "source").write_bytes(b"caf\xe9\r\n" + line.encode() + b"\r\ncode\r\n")

    found, problems = tags.scan([tmp_path])

    assert [(tag.requirement, tag.line, tag.digest) for tag in found] == [
        ("a.b.one", 2, ""),
        ("a.b.two", 2, "0123abcd"),
    ]
    assert problems == []


def test_code_that_only_resembles_a_tag_is_left_alone(tmp_path):
    (tmp_path / "a.py").write_text('spec: Spec = load()\ntext = "# spec: a.b.c"\n')
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules" / "b.js").write_text("// spec: a.b.c\n")

    assert tags.scan([tmp_path]) == ([], [])


@pytest.mark.parametrize("names", ["", "a.b", "A.B.C", "a.b.c@12"])
def test_a_malformed_tag_is_reported(tmp_path, names):
    (tmp_path / "a.py").write_text(f"# spec: {names}\n")

    found, [problem] = tags.scan([tmp_path])

    assert (found, problem.line) == ([], 1)


def test_a_missing_source_folder_is_an_error(tmp_path):
    with pytest.raises(KitError, match="no such file or folder"):
        tags.scan([tmp_path / "absent"])


def test_markers_are_read_without_running_the_file(tmp_path):
    (tmp_path / "test_a.py").write_text("""raise SystemExit
@requirement("a.b.one", "a.b.two")
def test_plain(): ...
@pytest.mark.requirement("a.b.three")
class TestGroup:
    def test_inner(self): ...
@pytest.mark.parametrize("n", [pytest.param(1, marks=requirement("a.b.four"))])
def test_cases(n): ...
@requirement(NAME)
def test_computed(): ...
def test_bare(): ...
""")
    (tmp_path / "test_b.py").write_text("\ndef (")

    found, problems = markers.scan(tmp_path)

    assert [(each.requirement, each.test) for each in found] == [
        ("a.b.one", "test_plain"),
        ("a.b.two", "test_plain"),
        ("a.b.three", "TestGroup::test_inner"),
        ("a.b.four", "test_cases"),
    ]
    assert [(each.file.name, each.line) for each in problems] == [
        ("test_a.py", 9),
        ("test_a.py", 11),
        ("test_b.py", 2),
    ]
