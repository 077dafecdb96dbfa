"""The files in reports/ are the real runners' output for tiny projects, without times and stack traces."""

import os
import random
import tracemalloc
from pathlib import Path

import pytest

from loops.checks import junit
from loops.checks.junit import BadReport, Case
from tests.support.repos import write

REPORT = '<testsuite name="s"><testcase classname="c" name="é"/></testsuite>'
NODE = {
    "passed": ["ok", "ok #2", "outer::inner::ok", "empty", "parent::child", "index.js"],
    "failed": ["bad", "throws"],
    "skipped": ["skip", "todo", "off"],
}
JEST = {"passed": ["ok", "ok #2", "todo", "outer inner ok"], "failed": ["bad", "hook x"], "skipped": ["skip"]}
GO = {"passed": ["TestOk"], "failed": ["TestBad", "TestBad/sub"], "skipped": ["TestSkip"]}
NODE_FILES = {"test/broken.test.js": "unloadable", "test/exit.test.js": "skipped"}

# What most ids start with, the rest of those ids by status, and the other ids.
SHAPES = {
    "pytest": (
        "tests.test_a",
        {
            "passed": ["::test_ok", ".TestK::test_p[a.b]", ".TestK::test_p[tests/test_a.py]"],
            "failed": ["::test_bad", "::test_teardown", "::test_both", "::test_setup"],
            "skipped": ["::test_skip", "::test_xfail"],
        },
        {"tests.test_broken": "unloadable", "tests.test_skipped": "skipped"},
    ),
    "vitest": (
        "a.test.js::",
        {
            "passed": ["ok", "ok #2", "outer > inner > ok"],
            "failed": ["bad"],
            "skipped": ["skip", "todo", "hook > x"],
            "unloadable": ["hook"],
        },
        {"broken.test.js": "unloadable", "empty.test.js": "unloadable"},
    ),
    "jest": ("a.test.js::", JEST, {"broken.test.js": "unloadable"}),
    "jest-defaults": ("", JEST, {"broken.test.js": "unloadable"}),
    "mocha": (
        "test.js::",
        {"passed": ["ok", "ok #2", "outer inner::ok"], "failed": ["bad"], "skipped": ["skip", "todo"]},
        {'test.js::hook::"before all" hook for "x"': "unloadable"},
    ),
    "node-20": ("", NODE, NODE_FILES),
    "node-24": ("test/a.test.js::", NODE, NODE_FILES),
    "gotestsum": ("example.com/m/a::", GO, {"example.com/m/c": "unloadable"}),
    "surefire": ("demo.ATest::", {"passed": ["ok"], "flaky": ["flaky"], "failed": ["bad"], "skipped": ["skip"]}, {}),
    "surefire-broken": ("", {}, {"demo.BrokenTest": "unloadable"}),
    "nextest": ("demo::", {"passed": ["ok"], "failed": ["bad"]}, {}),
    # CTest leaves no trace of a retry.
    "ctest": (
        "",
        {
            "passed": ["ok", "flaky"],
            "failed": ["bad", "slow", "prepare"],
            "skipped": ["off", "skip", "unbuilt", "query"],
        },
        {},
    ),
    "googletest": (
        "A::",
        {"passed": ["Ok"], "failed": ["Bad"], "skipped": ["DISABLED_Off", "Skip"]},
        {"B::Query": "skipped"},
    ),
    "gotestsum-reruns": (
        "example.com/m::Test",
        {
            "passed": ["Ok", "Flaky/steady"],
            "flaky": ["Flaky", "Flaky/sub", "Half/sub"],
            "failed": ["Bad", "Half", "Half/bad"],
        },
        {},
    ),
    "pytest-reruns": ("test_a::test_", {"passed": ["ok"], "flaky": ["flaky"], "failed": ["bad"]}, {}),
}


def read(checkout, text):
    """Reads the report of a check that failed."""
    write(checkout, {"r.xml": text})
    return junit.read(checkout, "r.xml", exit_code=1)


def recorded(checkout, shape):
    text = (Path(__file__).parent / "reports" / f"{shape}.xml").read_text()
    return read(checkout, text.replace("/checkout/", f"{checkout}/"))


@pytest.mark.parametrize("shape", SHAPES)
def test_each_runner_gives_the_same_tests_in_any_checkout(shape, tmp_path):
    prefix, names, others = SHAPES[shape]
    tests = recorded(tmp_path / "one", shape)
    expected = {prefix + name: status for status in names for name in names[status]} | others
    assert {test: case.status for test, case in tests.items()} == expected
    assert recorded(tmp_path / "another one", shape) == tests


@pytest.mark.parametrize(
    ("shape", "test", "message"),
    [
        ("pytest", "tests.test_broken", "ModuleNotFoundError: No module named 'nope'"),
        ("pytest", "tests.test_a::test_both", "assert 0"),
        ("vitest", "broken.test.js", "Cannot find module './nope' imported from broken.test.js"),
        ("jest", "broken.test.js", "Cannot find module './nope' from 'broken.test.js'"),
        ("gotestsum", "example.com/m/a::TestBad/sub", "a_test.go:4: no"),
        ("gotestsum-reruns", "example.com/m::TestFlaky/sub", "a_test.go:3: not yet"),
        ("pytest-reruns", "test_a::test_bad", "AssertionError: red"),
    ],
)
def test_the_message_is_the_cause_and_not_a_heading(shape, test, message, tmp_path):
    assert recorded(tmp_path, shape)[test].message == message


def test_no_entry_hides_another(tmp_path):
    chance = random.Random(1)
    names = ["a", "a #2", "a #3", "a #2 #2", "x" * 900 + "1", "x" * 900 + "2"]
    for _ in range(50):
        drawn = [(chance.choice(names), chance.random() < 0.5) for _ in range(12)]
        errors = [f'<error message="{number}"/>' if bad else "" for number, (_, bad) in enumerate(drawn)]
        cases = "".join(
            f'<testcase name="{name}">{error}</testcase>' for (name, _), error in zip(drawn, errors, strict=True)
        )
        tests = read(tmp_path, f"<testsuite>{cases}</testsuite>")
        assert [case.status == "failed" for case in tests.values()] == [bad for _, bad in drawn]
        assert max(map(len, tests)) < 510


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32", "iso-8859-1", "gb18030"])
def test_encodings(encoding, tmp_path):
    declaration = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>'
    (tmp_path / "r.xml").write_text(declaration + REPORT, encoding)
    assert junit.read(tmp_path, "r.xml") == {"c::é": Case("passed")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (REPORT[:-3], "not valid XML"),
        (REPORT * 2, "not valid XML"),
        ('<?xml version="1.0" encoding="nope"?><testsuite/>', "not valid XML"),
        ('<?xml version="1.0" encoding="zlib"?><testsuite/>', "not valid XML"),
        (REPORT[:-12] + "\0" * 12, "not valid XML"),
        ("<html/>", "not a JUnit report"),
        ('<!DOCTYPE testsuite [<!ENTITY a "b">]><testsuite name="&a;"/>', "entities"),
        ("<testsuite>" * 65, "64 levels"),
    ],
)
def test_a_bad_report_is_named_with_its_cause_and_can_be_cleared(text, cause, tmp_path):
    with pytest.raises(BadReport, match=rf"r\.xml .*{cause}"):
        read(tmp_path, text)
    junit.clear(tmp_path, "r.xml")
    with pytest.raises(BadReport, match=r"no JUnit report at r\.xml"):
        junit.read(tmp_path, "r.xml")


@pytest.mark.parametrize(("limit", "most"), [("BYTES", 100), ("TESTS", 1), ("ELEMENTS", 3), ("REPORTS", 1)])
def test_limits_count_all_reports_together(limit, most, tmp_path, monkeypatch):
    monkeypatch.setattr(f"loops.checks.{'report_files' if limit == 'REPORTS' else 'junit.parsing'}.MAX_{limit}", most)
    write(tmp_path, {"a.xml": REPORT, "b.xml": REPORT})
    assert junit.read(tmp_path, "a.xml")
    with pytest.raises(BadReport, match=f" {most} "):
        junit.read(tmp_path, "*.xml")


def test_output_is_not_held_in_memory(tmp_path):
    text = f'<testsuite><testcase name="a"><failure>{"x" * 2**24}</failure></testcase></testsuite>'
    write(tmp_path, {"r.xml": text})
    tracemalloc.start()
    try:
        assert junit.read(tmp_path, "r.xml") == {"a": Case("failed", "x" * 200)}
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pattern", ["**/out/T-*.xml", "**/**/out/**/T-?.xml"])
def test_a_glob_takes_every_report_and_nothing_else(pattern, tmp_path):
    kept = {".git/out/T-1.xml", "a/node_modules/out/T-1.xml", "out/other.xml", "T-1.xml"}
    write(tmp_path, dict.fromkeys([*kept, "out/T-1.xml", "a/b/out/T-2.xml"], REPORT))
    assert list(junit.read(tmp_path, pattern)) == ["c::é", "c::é #2"]
    junit.clear(tmp_path, pattern)
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.xml")} == kept


@pytest.mark.parametrize(("pattern", "source"), [("*.xml", "pom.xml"), ("*.xml", "layout.xml"), ("*.py", "b.py")])
def test_a_pattern_that_takes_source_deletes_nothing(pattern, source, tmp_path):
    write(tmp_path, {"a.xml": REPORT, source: "<project/>"})
    with pytest.raises(BadReport, match=f"matches {source}"):
        junit.clear(tmp_path, pattern)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("pattern", ["link/r.xml", "link/*.xml", "*/r.xml", "**/r.xml", "r.xml", "../outside/r.xml"])
def test_nothing_outside_the_checkout_is_read_or_deleted(pattern, tmp_path):
    write(tmp_path, {"outside/r.xml": REPORT, "checkout/README": ""})
    checkout = tmp_path / "checkout"
    (checkout / "link").symlink_to("../outside")
    (checkout / "r.xml").symlink_to("../outside/r.xml")
    with pytest.raises(BadReport):
        junit.read(checkout, pattern)
    if pattern.startswith(("link", "..")):
        with pytest.raises(BadReport, match=r"symbolic link|inside the checkout"):
            junit.clear(checkout, pattern)
    else:
        junit.clear(checkout, pattern)
    assert (tmp_path / "outside/r.xml").exists()


def test_a_fifo_or_folder_is_no_report(tmp_path):
    os.mkfifo(tmp_path / "r.xml")
    with pytest.raises(BadReport, match="not a regular file"):
        junit.read(tmp_path, "r.xml")
    junit.clear(tmp_path, "*.xml")
    (tmp_path / "r.xml").mkdir()
    with pytest.raises(BadReport, match="is a folder"):
        junit.clear(tmp_path, "r.xml")
