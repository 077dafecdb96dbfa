"""A starting file is proved by running its setup and checks in a fresh clone."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from loops.checks import junit
from loops.definitions.parser import parse
from loops.definitions.scaffold.generate import starter
from loops.errors import Invalid
from tests.support import needs
from tests.support.repos import git, make_repo, write

PYTHON_TEST = "import answer, six\n\ndef test_answer():\n    assert answer.VALUE == 42\n"
PACKAGE = '[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n'
PROJECT = '[project]\nname = "answer"\nversion = "1"\ndescription = "x"\n'
NODE = {"name": "answer", "version": "1.0.0", "scripts": {"test": "node test.js"}}
NODE_FILES = {"package.json": json.dumps(NODE), "test.js": "process.exit(require('./answer') === 42 ? 0 : 1)"}
NODE_LOCK = json.dumps({"name": "answer", "lockfileVersion": 3, "packages": {"": {"name": "answer"}}})
NODE_TEST = """const answer = require('./answer');
(globalThis.it ?? require('node:test'))('answer', () => { if (answer !== 42) throw new Error('wrong answer') })"""
AVA_TEST = "require('ava')('answer', t => t.is(require('./answer'), 42, 'wrong answer'))"
NPM_RUNNERS = {
    "node": ("node --test a.test.js", []),
    "vitest": ("vitest --globals", ["vitest"]),
    "jest": ("jest", ["jest"]),
    "mocha": ("mocha a.test.js", ["mocha"]),
}
# Later versions need a newer Node than the tests do.
VERSIONS = {"ava": "6"}


def package(script, needed=()):
    manifest = {"scripts": {"test": script}, "devDependencies": {name: VERSIONS.get(name, "*") for name in needed}}
    return {"package.json": json.dumps(manifest)}


# The program that it needs, the file that holds the answer 42 with its text, and the other files.
PROJECTS = {
    "pytest-extra": (
        "python3",
        ("src/answer.py", "VALUE = 42\n"),
        {
            "pyproject.toml": PACKAGE + PROJECT + 'optional-dependencies = {test = ["six"]}\n',
            "tests/test_answer.py": PYTHON_TEST,
        },
    ),
    "pytest-group": (
        "python3",
        ("answer.py", "VALUE = 42\n"),
        {"pyproject.toml": PROJECT + '[dependency-groups]\ndev = ["six"]\n', "tests/test_answer.py": PYTHON_TEST},
    ),
    "pytest-requirements-and-make": (
        "make",
        ("answer.py", "VALUE = 42\n"),
        {"requirements-dev.txt": "six\n", "test_answer.py": PYTHON_TEST, "Makefile": "test:\n\tpytest\n"},
    ),
    "npm": ("npm", ("answer.js", "module.exports = 42"), NODE_FILES),
    "npm-locked": ("npm", ("answer.js", "module.exports = 42"), NODE_FILES | {"package-lock.json": NODE_LOCK}),
    **{
        f"runner-{name}": ("npm", ("answer.js", "module.exports = 42"), package(*runner) | {"a.test.js": NODE_TEST})
        for name, runner in NPM_RUNNERS.items()
    },
    "runner-ava": ("npm", ("answer.js", "module.exports = 42"), package("ava", ["ava"]) | {"a.test.js": AVA_TEST}),
    "cargo": (
        "cargo",
        ("src/lib.rs", "#[test]\nfn answer() { assert_eq!(6 * 7, 42); }\n"),
        {"Cargo.toml": '[package]\nname = "answer"\nversion = "0.1.0"\nedition = "2021"\n'},
    ),
    "go": (
        "go",
        ("a_test.go", 'package a\nimport "testing"\nfunc TestA(t *testing.T) { if 6*7 != 42 { t.Fail() } }\n'),
        {"go.mod": "module example.com/answer\n\ngo 1.18\n"},
    ),
    "make": ("make", ("answer", "42\n"), {"Makefile": "all:\n\ttrue\ncheck: all\n\tgrep -x 42 answer\n"}),
}


def definition_for(folder, files):
    write(folder, files)
    return parse(starter(folder, "claude").text, folder=folder).definition


def shell(command, folder, env=None):
    return subprocess.run(["sh", "-c", command], cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("kind", PROJECTS)
def test_the_checks_pass_in_a_fresh_clone_and_fail_on_broken_code(kind, tmp_path):
    program, (file, text), files = PROJECTS[kind]
    if kind.startswith(("pytest", "runner")) and kind != "runner-node":
        needs.downloads()
    path = f"{Path(needs.program(program)).parent}{os.pathsep}{os.environ['PATH']}"
    definition = definition_for(make_repo(tmp_path / "project", files | {file: text}), {})
    git(tmp_path, "clone", "-q", definition.repository, "clone")
    clone = tmp_path / "clone"
    env = {"PATH": path, "XDG_CACHE_HOME": str(tmp_path / "cache"), "TMPDIR": str(tmp_path), **definition.env}
    env = {name: value for name, value in os.environ.items() if not name.startswith(("DJANGO", "PYTEST"))} | env

    for command in (definition.setup, *(check.run for check in definition.checks)):
        done = shell(command, clone, env)
        assert done.returncode == 0, done.stdout + done.stderr
    reports = [check.junit for check in definition.checks if check.junit]
    assert reports or not kind.startswith(("pytest", "runner"))
    passed = [junit.read(clone, report) for report in reports]
    assert all([case.status for case in tests.values()] == ["passed"] for tests in passed)

    write(clone, {file: text.replace("42", "410")})
    for check in definition.checks:
        done = shell(check.run, clone, env)
        assert done.returncode
        assert "wrong answer" in done.stdout + done.stderr or not kind.startswith("runner")
    for report, tests in zip(reports, passed, strict=True):
        assert {test: case.status for test, case in junit.read(clone, report).items()} == dict.fromkeys(tests, "failed")


@pytest.mark.parametrize(
    ("script", "checks"),
    [
        ("tsc && cross-env TZ=UTC vitest run", ["tsc", "vitest*"]),
        ("node --import tsx --test test/*.ts", ["node*"]),
        ("jest", ["jest*"]),
        ("xo && ava && tsd", ["xo", "ava*", "tsd"]),
        ("mocha unit && mocha 'a && b'", ["mocha*", "mocha-2*"]),
        ("node test.js", ["npm"]),
        ("node --test-only a.js", ["npm"]),
        ("cd web && vitest", ["npm"]),
        ("A=1 && vitest", ["npm"]),
        ("tsc || vitest", ["npm"]),
        ("mocha $npm_package_config_files && tsc", ["npm"]),
        ("mocha | tee log", ["npm"]),
        ("npm run test", ["npm"]),
        ("node --test --test-reporter=dot", ["npm"]),
    ],
)
def test_a_script_is_split_around_its_runners_or_gets_a_note(script, checks, tmp_path):
    found = definition_for(tmp_path, package(script)).checks
    assert [check.name + "*" * bool(check.junit) for check in found] == checks
    assert len({check.junit for check in found if check.junit}) == "".join(checks).count("*")
    assert any("`junit`" in note for note in starter(tmp_path, "claude").notes) == (checks == ["npm"])


def test_go_cargo_and_maven_get_a_report_from_what_is_there(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    files = {"Cargo.toml": "", "go.mod": "", "pom.xml": ""}
    maven = "**/target/surefire-reports/TEST-*.xml"
    assert [check.junit for check in definition_for(tmp_path, files).checks] == ["", "", maven]
    (tmp_path / "gotestsum").touch(0o755)
    (tmp_path / "cargo-nextest").touch(0o755)
    checks = definition_for(tmp_path, {".config/nextest.toml": '[profile.ci.junit]\npath = "r.xml"'}).checks
    assert [check.junit for check in checks] == ["target/nextest/ci/r.xml", "junit-go.xml", maven]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"package.json": json.dumps({"scripts": {"test": 'echo "Error: no test specified" && exit 1'}})},
        {"package.json": "[]"},
        {"Makefile": ".PHONY: test\ntest := 1\ncheck ::= 1\n# test:\nunit-test:\n\techo test: x\n"},
    ],
)
def test_with_no_tests_found_the_check_fails_and_says_what_to_edit(files, tmp_path):
    [check] = definition_for(tmp_path, files).checks
    done = shell(check.run, tmp_path)
    assert done.returncode == 1
    assert "Edit LOOP.md" in done.stderr
    assert "Found no" in starter(tmp_path, "claude").notes[0]


def test_each_ecosystem_gets_a_check(tmp_path):
    files = {"pytest.ini": "", "Cargo.toml": "", "go.mod": "", "Makefile": "lint test:\r\n", "package-lock.json": ""}
    definition = definition_for(tmp_path, files | {"package.json": "\ufeff" + json.dumps(NODE)})
    assert [check.name for check in definition.checks] == ["pytest", "npm", "cargo", "go", "make"]
    assert "npm ci" in definition.setup


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"pyproject.toml": "[tool.pytest.ini_options]"}, "pytest"),
        ({"pyproject.toml": PROJECT + 'dependencies = ["six>=1"]'}, "'six>=1' pytest"),
        ({"setup.py": "setup(extras_require={'dev': [], 'tests': []})"}, "-e '.[tests]' pytest"),
        ({"setup.py": "", "setup.cfg": "[options.extras_require]\ntesting =\n  six"}, "-e '.[testing]' pytest"),
        ({"pyproject.toml": PACKAGE + "[tool.poetry.group.dev.dependencies]\nsix = '*'"}, "-e . six pytest"),
        ({"requirements.txt": "", "requirements/test.txt": ""}, "-r requirements.txt -r requirements/test.txt pytest"),
    ],
)
def test_python_setup_installs_what_the_project_declares(files, arguments, tmp_path):
    assert definition_for(tmp_path, files | {"conftest.py": ""}).setup.endswith(f"install -q {arguments}")


@pytest.mark.parametrize(
    ("folder", "name"), [("My App.v2", "my-app-v2"), ("Café", "cafe"), ("日本", "loop"), ("x" * 99, "x" * 64)]
)
def test_the_name_comes_from_the_folder(folder, name, tmp_path):
    assert definition_for(tmp_path / folder, {"README": ""}).name == name


def test_a_broken_manifest_or_harness_name_is_named(tmp_path):
    with pytest.raises(Invalid, match="harness"):
        starter(tmp_path, "a: b")
    with pytest.raises(Invalid, match=r"package\.json.*line 1"):
        definition_for(tmp_path, {"package.json": "{"})
