"""Reading coverage reports, matching their names with a commit's files, and counting the changed lines."""

import random

import pytest

from loops.checks import coverage
from loops.checks.coverage import entries, reports
from loops.git.added_lines import added_lines
from loops.git.commits import CommitBundle, compare
from loops.git.objects import Store
from tests.loops.checks.protection import Trees, changes
from tests.support.repos import commit, git, make_repo, write

CODE = "a = 1\nb = 2\nc = 3\n"
RESULT = {"covered": [[1, 1]], "missed": [[3, 3]]}


def lcov(*names, lines="DA:1,4\nDA:3,0"):
    return "".join(f"TN:\nSF:{name}\n{lines}\nend_of_record\n" for name in names)


def cobertura(name, *sources, lines='<line number="1" hits="4"/><line number="3" hits="0"/>'):
    return (
        '<?xml version="1.0" ?>\n<!DOCTYPE coverage SYSTEM "coverage-04.dtd"><coverage><sources>'
        + "".join(f"<source>{each}</source>" for each in sources)
        + f'</sources><packages><package name="p"><classes><class filename="{name}"><methods><method><lines>'
        + f'<line number="3" hits="1"/></lines></method></methods><lines>{lines}</lines></class>'
        + "</classes></package></packages></coverage>"
    )


JACOCO = (
    '<!DOCTYPE report PUBLIC "-//JACOCO//DTD Report 1.1//EN" "report.dtd"><report name="a"><package name="a/b">'
    '<class name="a/b/C" sourcefilename="C.java"><method line="3"/></class><sourcefile name="C.java">'
    '<line nr="1" mi="1" ci="2"/><line nr="3" mi="2" ci="0"/></sourcefile></package></report>'
)


@pytest.fixture
def measure(tmp_path):
    """Measures a change that adds these files. ROOT in the report stands for the checkout."""

    def run(report, files, at="cov.info", base=None, added=None):
        files = files if isinstance(files, dict) else dict.fromkeys(files, CODE)
        write(tmp_path, {at: report.replace("ROOT", str(tmp_path))})
        lines = added or {path: range(1, text.count("\n") + 1) for path, text in files.items()}
        return coverage.measure(coverage.read(tmp_path, at), Trees(base or {}, files), lines)

    return run


@pytest.mark.parametrize(
    ("report", "path"),
    [
        (lcov("src/a.py"), "src/a.py"),
        (lcov("./src/a.py"), "src/a.py"),
        (lcov("ROOT/src/a.py"), "src/a.py"),
        (lcov("file://ROOT/src/a%20b.py"), "src/a b.py"),
        ("\ufeff" + lcov("src\\a.py").replace("\n", "\r\n"), "src/a.py"),
        (lcov("C:\\build\\src\\a.py"), "src/a.py"),
        (lcov("/app/src/a.py"), "src/a.py"),
        (lcov("src/a.py"), "packages/one/src/a.py"),
        (lcov("ROOT/.venv/lib/python3.12/site-packages/pkg/a.py"), "src/pkg/a.py"),
        (lcov(".tox/py/lib/python3.12/site-packages/pkg/a.py"), "pkg/a.py"),
        (lcov("a.py", lines="DA:1,1e+21,checksum\nDA:3,-1\nBRDA:3,0,0,5\nFNDA:1,f"), "a.py"),
        (lcov("a.py") + lcov("a.py", lines="DA:1,0"), "a.py"),
        (cobertura("a.py", "ROOT/lib", "ROOT/src"), "src/a.py"),
        (cobertura("src/a.py", ""), "src/a.py"),
        (cobertura("a.py", "src"), "src/a.py"),
        (cobertura("ROOT/src/a.py", "/elsewhere"), "src/a.py"),
        (cobertura("a.py", "/usr/lib/python3/dist-packages/pkg"), "src/pkg/a.py"),
        (JACOCO, "core/src/main/java/a/b/C.java"),
    ],
)
def test_each_format_and_spelling_finds_its_file(measure, report, path):
    found = measure(report, [path, "other.py", "README.md", "tests/test_a.py", "types.d.ts"])
    expected = {"covered": 1, "missed": 1, "files": [{"path": path, **RESULT}]}
    assert found == expected | {"not_measured": ["other.py"], "fault": ""}


@pytest.mark.parametrize(
    ("report", "files"),
    [
        (lcov("src/a.py"), ["one/src/a.py", "two/src/a.py"]),
        (lcov("src/a.py", "src/a.py"), ["src/a.py", "two/src/a.py"]),
        (lcov("/app/src/a.py"), ["a.py", "src/a.py"]),
        (lcov("ROOT/dist/a.py"), ["a.py", "x/dist/a.py"]),
        (lcov("/x/site-packages/a.py"), ["pkg/a.py", "pkg/__init__.py"]),
        (lcov("/x/site-packages/pkg/a.py"), ["src/pkg/a.py", "old/pkg/a.py"]),
        (lcov("/x/node_modules/left/a.js"), ["a.js"]),
        (lcov("/usr/lib/json/a.py", "tests/test_a.py"), ["a.py"]),
        (lcov("a.py"), ["a.py", *(f"{n}/a.py" for n in range(100))]),
        (lcov("data.py"), ["metadata.py"]),
        (lcov("a.py", lines="DA:1,1\nDA:90,1"), ["a.py"]),
        (cobertura("a.py", "ROOT/lib", "ROOT/src"), ["lib/a.py", "src/a.py"]),
    ],
)
def test_a_name_that_is_in_doubt_measures_nothing(measure, report, files):
    found = measure(report, files, base={"tests/test_a.py": CODE})
    assert (found["covered"], found["files"], found["not_measured"]) == (0, [], sorted(files))


@pytest.mark.parametrize(
    ("report", "at"),
    [
        (lcov("src/a.py"), "two/coverage/lcov.info"),
        (lcov("../src/a.py"), "two/coverage/lcov.info"),
        (lcov("src/a.py", "src/only.py"), "lcov.info"),
    ],
)
def test_the_other_names_or_the_reports_folder_tell_two_packages_apart(measure, report, at):
    found = measure(report, ["one/src/a.py", "two/src/a.py"], at, base={"two/src/only.py": CODE})
    assert (found["files"], found["not_measured"]) == ([{"path": "two/src/a.py", **RESULT}], ["one/src/a.py"])


def test_gos_import_paths_are_found_by_their_module(measure):
    code = "package a\nfunc F(n int) int {\n\tif n > 0 {\n\t\t// Why.\n\t\treturn 1\n\t}\n\treturn 0\n}\n"
    blocks = ("2.19,3.11 1 1", "3.11,6.3 1 0", "7.2,7.10 1 1")
    report = "mode: set\n" + "".join(f"example.com/m/v2/a.go:{block}\n" for block in blocks)
    found = measure(report, {"lib/a.go": code, "a.go": code}, base={"lib/go.mod": "module example.com/m/v2\n"})
    assert found["files"] == [{"path": "lib/a.go", "covered": [[2, 3], [7, 7]], "missed": [[5, 6]]}]
    assert found["not_measured"] == ["a.go"]


@pytest.mark.parametrize(
    ("path", "code", "lines", "covered", "missed"),
    [
        ("a.py", "if a:\n    f(\n        1,\n        # Why.\n    )\n", "DA:1,1\nDA:2,0", [[1, 1]], [[2, 3], [5, 5]]),
        (
            "a.py",
            'def f():\n    """Doc."""\n    if a:\n        b\n    else:\n        c\n',
            "DA:1,1\nDA:3,1\nDA:4,1\nDA:6,0",
            [[1, 1], [3, 4]],
            [[6, 6]],
        ),
        ("a.ts", "run(() => {\n  f(\n    1);\n});\n", "DA:1,1\nDA:2,0", [[1, 1]], [[2, 3]]),
        ("a.js", "/*\n * Why.\n */\n\nf(); // So.\n", "DA:1,1\nDA:2,1\nDA:3,1\nDA:4,1\nDA:5,0", [], [[5, 5]]),
        ("a.rs", "fn f() {}\n#[cfg(test)]\nmod t {\n    fn g() {}\n}\n", "DA:1,0\nDA:4,1", [], [[1, 1]]),
    ],
)
def test_a_statement_counts_on_all_its_lines_and_comments_and_tests_on_none(
    measure, path, code, lines, covered, missed
):
    assert measure(lcov(path, lines=lines), {path: code})["files"] == [
        {"path": path, "covered": covered, "missed": missed}
    ]


def test_only_changed_lines_count_and_unknown_ones_are_not_measured(measure):
    files = {"a.py": CODE, "binary.py": CODE, "returns.py": "a\rb\nc\nd\n"}
    found = measure(lcov(*files), files, added={"a.py": [2, 3], "binary.py": None, "returns.py": [1]})
    assert found["files"] == [{"path": "a.py", "covered": [], "missed": [[3, 3]]}]
    assert found["not_measured"] == ["binary.py", "returns.py"]


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        ("", "lists no file"),
        ('{"a.py": {}}', "is not LCOV"),
        (lcov("a.py")[:-14], "cut short"),
        (lcov("a.py", lines="DA:1,many"), "Line 3 "),
        (lcov("a" * 2000), "a name of more than"),
        (cobertura("a.py")[:-5], "not valid XML"),
        (cobertura("a.py", lines='<line number="1"/>'), "without numbers"),
        ('<?xml version="1.0" encoding="nothing"?><coverage/>', "encoding"),
        ("<coverage><project/></coverage>", "Clover"),
        ("<testsuite/>", "starts with <testsuite>"),
        ('<!DOCTYPE coverage [<!ATTLIST a b CDATA "c">]><coverage/>', "DTD"),
        ("<coverage>" + "<a>" * 100, "levels"),
        pytest.param(
            "<coverage>" + "<source/>" * 50 + "".join(f'<class filename="{n}"/>' for n in range(4001)) + "</coverage>",
            "200,000 paths",
            id="many sources",
        ),
        ("mode: set\na.go:1.1,999999999.1 1 1\n", "more than 2,000,000 lines"),
    ],
)
def test_a_bad_report_is_a_fault_and_measures_nothing(measure, report, cause):
    found = measure(report, ["a.py"])
    assert cause in found["fault"]
    assert (found["covered"], found["files"], found["not_measured"]) == (0, [], ["a.py"])


@pytest.mark.parametrize(("unit", "most"), [("bytes", 60), ("files", 1), ("lines", 3)])
def test_limits_count_all_reports_together(unit, most, tmp_path, monkeypatch):
    monkeypatch.setitem(reports.LIMITS, unit, most)
    write(tmp_path, {"a.info": lcov("a.py"), "b.info": lcov("b.py")})
    assert not coverage.read(tmp_path, "a.info").fault
    assert f"{most} {unit}" in coverage.read(tmp_path, "*.info").fault


def test_stale_reports_are_cleared_but_no_other_file_is_deleted_and_no_link_followed(tmp_path):
    write(tmp_path, {"a.xml": cobertura("a.py"), "b.xml": JACOCO, "data.xml": "<data/>"})
    assert "data.xml, which is not a report" in coverage.clear(tmp_path, "*.xml")
    (tmp_path / "link.info").symlink_to("a.xml")
    assert "not a regular file" in coverage.read(tmp_path, "link.info").fault
    (tmp_path / "data.xml").unlink()
    assert coverage.clear(tmp_path, "*.xml") == ""
    assert coverage.read(tmp_path, "*.xml").fault == "The check wrote no coverage report at *.xml."


def test_an_entry_is_bounded_keeps_missed_lines_first_and_counts_all():
    judged = {f"{n:03}.py": {1: n < 299} for n in range(300)} | {"huge.py": dict.fromkeys(range(1, 20_000, 2), False)}
    entry = entries.build(judged, [f"{n}.js" for n in range(300)], "")
    assert (len(entry["files"]), len(entry["not_measured"]), entry["files"][0]["path"]) == (200, 200, "299.py")
    assert (entry["covered"], entry["missed"]) == (299, 10_001)
    assert coverage.combine([{"coverage": entry}, {"coverage": entries.build({}, [], "")}])["missed"] == 10_001


def test_a_line_ran_if_any_check_ran_it():
    one = entries.build({"a.py": {1: True, 2: False, 3: False}}, ["b.js", "c.go"], "")
    two = entries.build({"a.py": {1: False, 2: True}, "b.js": {1: False}}, ["c.go"], "Bad.")
    expected = entries.build({"a.py": {1: True, 2: True, 3: False}, "b.js": {1: False}}, ["c.go"], "Bad.")
    assert coverage.combine([{"coverage": one}, {}, {"coverage": two}]) == expected
    assert coverage.combine([{"coverage": two}, {"coverage": one}]) == expected
    assert coverage.combine([{}]) is None


def test_added_lines_are_those_that_git_adds(tmp_path):
    chance, names = random.Random(1), ["a b.py", 'q"é.py', "plain.py", "renamed.py"]
    old = {name: [f"{name} {n}\n" for n in range(60)] for name in names}
    make_repo(tmp_path, {name: "".join(lines) for name, lines in old.items()} | {"gone.py": "x\n"})
    base, new, expected = git(tmp_path, "rev-parse", "HEAD"), {"nul.py": "\0"}, {"nul.py": None}
    for name, lines in old.items():
        lines = [line for line in lines if chance.random() > 0.05]
        for n in range(6):
            lines.insert(
                chance.randrange(len(lines)), chance.choice(["++ b/x", "@@ -1 +1 @@", "diff --git ", "\r"]) + f"{n}\n"
            )
        path = name.replace("renamed", "moved")
        new[path], expected[path] = "".join(lines), [n for n, line in enumerate(lines, 1) if line not in old[name]]
    git(tmp_path, "rm", "gone.py", "renamed.py")
    commit(tmp_path, new)
    work = CommitBundle(base, git(tmp_path, "rev-parse", "HEAD"))
    assert added_lines(*compare(Store(tmp_path / ".git"), work)) == expected


THRESHOLD = {"pyproject.toml": "[tool.coverage.report]\nfail_under = 90\n"}
NPM = {"package.json": '{"scripts": {"test": "c8 --check-coverage node --test"}}'}


@pytest.mark.parametrize(
    ("base", "run", "is_flagged"),
    [
        ({}, "pytest --cov --cov-fail-under=90", True),
        (THRESHOLD, "pytest --cov", True),
        ({"tox.ini": "[pytest]\naddopts = --cov --cov-fail-under 90\n"}, "pytest", True),
        (NPM, "npm test", True),
        (THRESHOLD, "pytest", False),
        ({}, "pytest --cov", False),
    ],
)
def test_exclusions_are_flagged_only_where_coverage_decides(base, run, is_flagged):
    edits = {
        "a.py": "f()  # pragma: no cover\n",
        "a.js": "/* istanbul ignore next */\nf()\n",
        "b.ts": "/* c8 ignore start */\n",
        "c.ts": "/* v8 ignore next -- @preserve */\n",
        "a.rs": "#[cfg_attr(nightly, coverage(off))]\nfn f() {}\n",
        "nyc.config.js": "module.exports = {}\n",
    }
    found = changes(base, edits | {"notes.md": "pragma: no cover\n"}, run)
    assert {change.path for change in found if change.is_flagged} == (set(edits) if is_flagged else set())


def test_an_ignore_comment_may_move_with_its_code_but_not_to_other_code():
    old = "/* c8 ignore next */\nf()\ng()\n"
    run = "c8 --check-coverage node --test"
    assert not changes({"a.js": old}, {"a.js": None, "b.js": f"h()\n{old}"}, run)
    [change] = changes({"a.js": old}, {"a.js": "f()\n/* c8 ignore next */\ng()\n"}, run)
    assert (change.why, change.put_back) == ("it tells the coverage tool to ignore code", False)
