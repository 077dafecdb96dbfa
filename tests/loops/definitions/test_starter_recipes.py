"""What `init` proposes for lock files, workspaces and Makefiles, without installing anything."""

import json
import random
import subprocess

import pytest

from loops.definitions.parser import parse
from loops.definitions.scaffold.generate import starter
from loops.definitions.scaffold.node_scripts import steps_of
from tests.support.repos import write

PYTHON = '[project]\nname = "a"\n[tool.pytest.ini_options]\n'
GROUPS = PYTHON + '[dependency-groups]\ndev = ["ruff", "six"]\ntests = ["pytest"]\n'
ONLY_DEV = PYTHON + '[dependency-groups]\ndev = ["Sphinx>=7", {include-group = "base"}]\nbase = ["pytest"]\n'


def propose(root, files, place="."):
    write(root, files)
    return parse(starter(root / place, "claude", root=root).text, folder=root / place).definition


def package(test="vitest", **keys):
    return json.dumps({"scripts": {"test": test}, **keys})


def program(folder, name, script):
    write(folder, {name: f"#!/bin/sh\n{script}\n"})
    (folder / name).chmod(0o755)


@pytest.mark.parametrize("spelling", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["lf", "bom-crlf"])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": GROUPS, "uv.lock": ""}, "uv sync -q --frozen --no-default-groups --group tests\n"),
        ({"pyproject.toml": ONLY_DEV, "uv.lock": ""}, "--group dev --no-hashes --prune sphinx -o"),
        ({"pyproject.toml": ONLY_DEV + "[[tool.uv.index]]", "uv.lock": ""}, "uv sync -q --frozen --no-default-groups"),
        ({"pyproject.toml": PYTHON, "uv.lock": ""}, "--no-default-groups\nuv pip install -q pytest\n"),
        ({"pyproject.toml": GROUPS, "poetry.lock": ""}, "poetry install --no-interaction --only main,tests\n"),
        ({"pyproject.toml": GROUPS, "pdm.lock": ""}, "pdm sync --group tests\n"),
        ({"pyproject.toml": GROUPS, "pdm.lock": '[metadata]\ngroups = ["default"]'}, "pdm sync --prod\n"),
        ({"package.json": package(packageManager="pnpm@9.1.0+sha512.ab"), "yarn.lock": ""}, " pnpm@9.1.0\n"),
        ({"package.json": package(), "pnpm-lock.yaml": "lockfileVersion: '6.0'\n"}, " pnpm@8\n"),
        ({"package.json": package(), "yarn.lock": "# yarn lockfile v1\n"}, "yarn install --frozen-lockfile\n"),
        ({"package.json": package(), "yarn.lock": "__metadata:\n  version: 6\n"}, " @yarnpkg/cli-dist@3\n"),
        ({"package.json": package(), "bun.lockb": ""}, "bun install --frozen-lockfile\n"),
        ({"package.json": package(packageManager="pnpm@9; false")}, " pnpm@9\n"),
    ],
)
def test_the_setup_follows_the_lock_file(files, expected, spelling, tmp_path):
    assert expected in propose(tmp_path, {name: spelling(text) for name, text in files.items()}).setup + "\n"


@pytest.mark.parametrize(("index", "installer"), [("", "uv pip"), ("https://example.com/simple", "-m pip")])
def test_uv_stands_in_for_pip_unless_pip_has_its_own_index(index, installer, tmp_path, monkeypatch):
    program(tmp_path, "bin/uv", "")
    monkeypatch.setattr("loops.definitions.scaffold.python.PIP_SETTINGS", ())
    for name in ("PIP_CONFIG_FILE", "PIP_EXTRA_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PIP_INDEX_URL", index)
    assert f"{installer} install -q --group tests pytest" in propose(tmp_path, {"pyproject.toml": GROUPS}).setup


@pytest.mark.parametrize(("wanted", "fetched"), [(">=22.12", True), ("^18 || >=22", False), ("*", False)])
def test_a_newer_node_is_fetched_only_if_the_machines_is_too_old(wanted, fetched, tmp_path, monkeypatch):
    program(tmp_path, "bin/node", "echo v20.1.0")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert ("node@22" in propose(tmp_path, {"package.json": package(engines={"node": wanted})}).setup) == fetched


def test_coverage_is_on_only_where_the_project_has_the_tool_and_it_brings_no_threshold(tmp_path):
    with_tool = {"package.json": package(devDependencies={"@vitest/coverage-v8": "*"})}
    projects = [
        ({"package.json": package()}, ""),
        (with_tool, "coverage-vitest/lcov.info"),
        (with_tool | {"vitest.config.ts": "coverage: { thresholds: { lines: 90 } }"}, ""),
        ({"conftest.py": ""}, ""),
        ({"conftest.py": "", "requirements-test.txt": "pytest_cov==5\n"}, "coverage-pytest.xml"),
    ]
    checks = [propose(tmp_path / str(index), files).checks[0] for index, (files, _) in enumerate(projects)]
    assert [check.coverage for check in checks] == [report for _, report in projects]
    assert "--cov-fail-under=0" in checks[-1].run
    own_threshold = {"pytest.ini": "[pytest]\naddopts =\n  --cov=a --cov-fail-under=90\n"}
    assert "--cov-fail-under" not in propose(tmp_path / "4", own_threshold).checks[0].run


@pytest.mark.parametrize(
    ("makefile", "names"),
    [
        ("test:\n\tgo test ./...\n", ["go"]),
        ("GOTEST := $(GO) test\ntest: unit\n\nunit:\n\n\t$(GOTEST) ./...\n", ["go"]),
        ("test:\n\t./smoke.sh\nunit:\n\tgo test ./...\n", ["go", "make"]),
        ("test:\n\tpytest\n", ["go", "make"]),
    ],
)
def test_a_make_target_that_repeats_a_check_is_left_out(makefile, names, tmp_path):
    assert [check.name for check in propose(tmp_path, {"go.mod": "", "Makefile": makefile}).checks] == names


def test_a_root_with_no_manifest_gets_the_projects_below_it(tmp_path):
    files = {
        "pnpm-workspace.yaml": "",
        "pnpm-lock.yaml": "",
        "api/pyproject.toml": PYTHON,
        "api/tests/test_a.py": "",
        "packages/a/package.json": package(),
        "packages/b/package.json": package(),
        "examples/c/package.json": package(),
        "far/too/deep/go.mod": "",
    }
    definition = propose(tmp_path, files)
    assert {check.name: check.junit for check in definition.checks} == {
        "api-pytest": "api/junit-pytest.xml",
        "a-vitest": "packages/a/junit-vitest.xml",
        "b-vitest": "packages/b/junit-vitest.xml",
    }
    assert definition.setup.count("\npnpm install --frozen-lockfile") == 1


def test_a_subfolders_check_runs_there_with_the_wrapper_from_above(tmp_path):
    place = "libs/it's: #1"
    program(tmp_path, "gradlew", "pwd")
    definition = propose(tmp_path, {f"{place}/build.gradle.kts": "", "go.mod": ""}, place)
    [check] = definition.checks
    assert (definition.repository, check.junit) == (str(tmp_path), f"{place}/**/build/test-results/**/TEST-*.xml")
    assert subprocess.check_output(["sh", "-c", check.run], cwd=tmp_path, text=True) == f"{tmp_path / place}\n"


def test_a_uv_workspace_member_uses_the_workspaces_environment(tmp_path):
    files = {"uv.lock": 'source = { editable = "libs/a" }', "libs/a/pyproject.toml": GROUPS}
    assert "&& ../../.venv/bin/python" in propose(tmp_path, files, "libs/a").checks[0].run


@pytest.mark.parametrize("lock", [{}, {"package-lock.json": ""}])
def test_no_check_tolerates_the_failures_that_the_standing_goal_asks_to_fix(lock, tmp_path):
    checks = propose(tmp_path, {"package.json": package("xo && ava")} | lock).checks
    assert [check.tolerate_existing for check in checks] == [False, False]


def test_hooks_and_nested_scripts_keep_their_order():
    scripts = {"pretest": "a", "test": "run-s lint unit", "posttest": "z", "lint": "b | c", "unit": "tsc && jest"}
    steps = steps_of(scripts, runs_hooks=True)
    assert [step.script or step.command for step in steps] == ["pretest", "lint", "tsc", "jest", "posttest"]


def test_the_steps_of_a_split_script_print_what_the_script_prints(tmp_path):
    def printed(command):
        return subprocess.run(["sh", "-c", command], cwd=tmp_path, capture_output=True, text=True).stdout

    commands = ["echo a", "echo 'b && c'", 'echo "$A"', "A=1", "A=1 B=2", "A=1 echo d", "export A=2", "cd /", "pwd"]
    commands += ["A='x y'", "true || echo e", "echo f # g", "umask 077", "umask"]
    generator, split = random.Random(1), 0
    for _ in range(300):
        script = generator.choice([" && ", "&&"]).join(generator.choices(commands, k=2))
        if steps := steps_of({"test": script}, runs_hooks=True):
            split += 1
            assert "".join(printed(step.command) for step in steps) == printed(script), script
    assert split > 20
