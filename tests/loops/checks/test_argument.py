"""The argument for a piece of work, from receipts that are written out here."""

import random

import pytest
from markdown_it import MarkdownIt

from loops.checks.argument import argue, argue_without_hidden
from loops.checks.argument.changed_tests import edits, is_new_behaviour
from loops.checks.argument.formats import as_markdown, as_text

CHANGE = {"base": "a", "commit": "b"}
GROUPS = ("new", "already_failing", "fixed", "missing", "skipped", "added")


def check(name="tests", status="passed", **keys):
    return {"name": name, "status": status, "hidden": False, "command": "x", "needs_protected_changes": False} | keys


def report(**groups):
    named = {group: [{"id": test, "message": ""} for test in groups.get(group, [])] for group in GROUPS}
    return {"counts": {group: len(tests) for group, tests in named.items()}, **named}


def failing(message="boom", **kinds):
    tests = [{"id": f"tests.test_a::{name}", "how": how, "message": message} for name, how in kinds.items()]
    return {"old_code": "failed", "tested": {"how": tests[0]["how"], "tests": tests, "count": len(tests)}}


def changed_file(path="tests/test_a.py", flagged=False, **keys):
    return {"path": path, "change": "modified", "why": "a test file", "flagged": flagged, "put_back": True} | keys


def coverage(covered=0, missed=0, files=(), not_measured=(), fault=""):
    return {"covered": covered, "missed": missed, "files": [*files], "not_measured": [*not_measured], "fault": fault}


def receipt(*checks, evidence="tested", flags=(), protected=(), artifact=CHANGE):
    return {"checks": checks, "evidence": evidence, "flags": flags, "protected": protected, "artifact": artifact}


def said(points):
    return " ".join(f"{point.title} {point.text} {' '.join(each.name for each in point.citations)}" for point in points)


def test_an_assertion_comes_before_an_import_which_is_called_weaker():
    added = [{"name": name, "line": line, "last_line": line} for name, line in (("test_one", 4), ("test_two", 9))]
    elsewhere = changed_file("tests/test_b.py", added_tests=[added[0] | {"line": 70}])
    entry = check(**failing(test_two="import", **{"test_one[1.5]": "assertion"}))
    argument = argue(receipt(entry, protected=[elsewhere, changed_file(added_tests=added)]))
    strong, weak = argument.shows
    assert ("on an assertion" in strong.text, "weaker" in strong.text, "weaker" in weak.text) == (True, False, True)
    assert [point.citations[0][3:] for point in argument.shows] == [("tests/test_a.py", 4), ("tests/test_a.py", 9)]
    assert [point.title for point in argument.authors] == ["The agent"]
    assert [point.title for point in argument.look_first] == ["The agent's tests"]


@pytest.mark.parametrize(
    ("keys", "author"),
    [
        ({"went_green": True}, "The repository's own checks"),
        ({"went_green": True, "tests_are_the_work": True}, "The agent"),
        ({"went_green": True, "needs_protected_changes": True}, "The agent"),
        ({"reviewer": "critic"}, "A reviewer model"),
    ],
)
def test_who_wrote_the_evidence(keys, author):
    assert [point.title for point in argue(receipt(check(**keys), evidence="fixed")).authors] == [author]


@pytest.mark.parametrize(
    ("measured", "words"),
    [
        (None, "Coverage was not measured"),
        (coverage(), "No changed line was measured"),
        (coverage(fault="No file.", not_measured=["a.py"]), "could not be read"),
        (coverage(not_measured=["a.py"]), "1 changed file was not measured. a.py"),
        (
            coverage(5, 2, [{"path": "a.py", "covered": [[1, 5]], "missed": [[7, 8]]}]),
            "2 changed lines were never run by a test, of 7",
        ),
    ],
)
def test_what_was_not_measured_or_not_run_is_never_called_covered(measured, words):
    untested = said(argue(receipt(check(**({"coverage": measured} if measured else {})))).untested)
    assert words in untested and "every changed line" not in untested


def test_added_tests_that_show_nothing_are_named_only_if_every_failure_is():
    entry = check(tests=report(added=["tests.test_a::test_one", "idle"]), **failing(test_one="assertion"))
    assert "1 added test does not fail without the change, and so is no evidence. idle" in said(
        argue(receipt(entry)).untested
    )
    entry["tested"]["count"] = 60
    argument = argue(receipt(entry))
    assert "idle" not in said(argument.untested) and "59 more tests fail" in said(argument.shows)


@pytest.mark.parametrize(
    ("on_old_code", "line", "kind", "is_new"),
    [
        (failing(test_sum="assertion"), 3, "changed", True),
        (failing(test_plus="import"), 0, "removed", True),
        ({"old_code": "passed", "tested": None}, 3, "weakened", False),
        (failing(test_unrelated="assertion"), 3, "weakened", False),
    ],
    ids=["behaviour", "rename", "weakened", "weakened beside a good new test"],
)
def test_a_weakened_test_is_not_a_change_of_behaviour(on_old_code, line, kind, is_new):
    broken = report(new=["tests.test_a::test_sum"])
    checks = [check(status="failed", needs_protected_changes=True, decided_by="protected", tests=broken, **on_old_code)]
    protected = [changed_file(flagged=True, edited_tests=[{"name": "test_sum", "line": line, "old": "a", "new": "b"}])]
    assert ([edit.kind for edit in edits(checks, protected)], is_new_behaviour(checks, protected)) == ([kind], is_new)
    argument = argue(receipt(*checks, evidence=None, flags=["protected_paths"], protected=protected))
    assert said(argument.shows).strip().startswith("Nothing yet.") != is_new


def test_a_broken_test_that_something_else_silences_is_not_a_change_of_behaviour():
    keys = {"needs_protected_changes": True, "decided_by": "protected", "tests": report(new=["tests.test_a::test_sum"])}
    for red_without_the_change, is_new in (("test_unrelated", False), ("test_sum", True)):
        checks = [check(status="failed", **keys, **failing(**{red_without_the_change: "assertion"}))]
        assert is_new_behaviour(checks, [changed_file(flagged=True)]) == is_new


def test_work_that_is_only_tests_is_called_that_and_its_tests_are_named():
    added = [{"name": "test_new", "line": 9, "last_line": 9}, {"name": "test_old", "line": 1, "is_old": True}]
    keys = {"protected": [changed_file(added_tests=added)], "artifact": CHANGE | {"file_count": 1}}
    argument = argue(receipt(check(), evidence="no_regression", **keys))
    assert "only adds tests" in said(argument.shows)
    assert argument.look_first[0].citations[0].remark == "adds `test_new`; extends `test_old`"
    argument = argue(receipt(check(went_green=True, tests_are_the_work=True), evidence="fixed", **keys))
    assert "strongest" not in argument.summary


def test_an_old_receipt_a_report_and_failing_work_claim_no_more_than_they_hold():
    old = argue(receipt(check(), evidence="no_regression", flags=["no_regression", "from_the_future"]))
    assert (old.flag_count, old.authors, len(old.untested)) == (2, [], 1)
    written = argue(receipt(check(went_green=True), evidence="fixed", artifact=CHANGE | {"commit": "a", "report": "r"}))
    assert "without a report" in said(written.shows) and "Coverage" not in said(written.untested)
    checks = [check(went_green=True, **failing(test_one="assertion")), check("lint", "failed"), check("e2e", "not_run")]
    red = argue(receipt(*checks, evidence=None))
    assert [point.text for point in (*red.shows, *red.authors, *red.untested)] == [
        "Nothing yet. The check `lint` failed.",
        "The check `e2e` did not run.",
    ]


@pytest.mark.parametrize(("hidden", "since"), [(True, []), (False, ["tests"])])
def test_only_the_name_and_status_of_a_hidden_check_are_told(hidden, since):
    entry = check(
        hidden=hidden,
        went_green=True,
        repeat=77,
        tests=report(fixed=["SECRET"], added=["SECRET2"]),
        special_cases=[{"path": "SECRET.py", "line": 1, "why": "SECRET"}],
        coverage=coverage(not_measured=["SECRET.py"]),
        **failing(SECRET="assertion"),
    )
    body = receipt(entry, check("review", reviewer="SECRET", hidden=True), evidence="fixed", flags=["special_case"])
    told = argue_without_hidden(body, since)
    assert "SECRET" in repr(argue(body)) and "`tests` failed at the base" in said(told.shows)
    assert ("SECRET" in repr(told), "77" in repr(told), told.flag_count) == (False, False, 0)


def test_the_agents_text_stays_inert_and_within_the_size():
    pieces = [
        "`",
        "``",
        "\n# ",
        "\r",
        "<img src=x>",
        "[a](http://b.c)",
        "![",
        "@all",
        "**",
        "\\",
        "\x1b[2J",
        "\u202e",
        "x" * 90,
    ]
    for seed in range(150):
        dice = random.Random(seed)
        name, why, path = ("".join(dice.choices(pieces, k=dice.randrange(8))) for _ in range(3))
        cases = [{"path": path, "line": line, "why": why} for line in range(9)]
        entry = check(special_cases=cases, **failing("OUTPUT" + why, **{name: "assertion"}))
        protected = [changed_file(path, added_tests=[{"name": name, "line": 1, "last_line": 1}])]
        sections = argue(receipt(entry, flags=["special_case"], protected=protected)).sections
        length = dice.choice([300, 1500, 6000])
        markdown, text = as_markdown(sections, length), as_text(sections, length)
        assert max(len(markdown), len(text)) <= length and "OUTPUT" not in markdown and "@all" not in markdown
        assert all(line.isprintable() for line in text.split("\n"))
        assert sum(not line.startswith(" ") for line in text.split("\n")) <= len(sections)
        html = MarkdownIt().render(markdown)
        assert not any(tag in html for tag in ("<img", "<a ", "<h1", "<em", "<pre")), seed
