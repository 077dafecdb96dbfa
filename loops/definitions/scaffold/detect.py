"""Works out, from a repository's files, how to set up a fresh clone and run its tests."""

import json
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from loops.errors import Invalid

TEST_NAMES = ("test", "tests", "testing")
PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini")
PYTEST_FILES = ("pytest.ini", "pytest.toml", "conftest.py", "test_*.py", "*_test.py")
NESTED_TESTS = ("test*/**/test_*.py", "test*/**/*_test.py", "*/tests/test_*.py", "src/*/tests/test_*.py")
REQUIREMENTS = ("requirements.txt", "requirements/base.txt")
TEST_REQUIREMENTS = ("requirements[-_]{}.txt", "{}[-_]requirements.txt", "requirements/{}.txt", "{}/requirements.txt")

NPM_REPORT = "junit-npm.xml"
NPM_CHECKS = {
    "vitest": f"npm test -- --reporter=default --reporter=junit --outputFile.junit={NPM_REPORT}",
    "jest": f"JEST_JUNIT_OUTPUT_FILE={NPM_REPORT} JEST_JUNIT_CLASSNAME='{{filepath}}' "
    "JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true npm test -- --reporters=default --reporters=jest-junit",
    # Mocha has one reporter at a time, so a failure is run again for its readable output.
    "mocha": f"npm test -- --reporter xunit --reporter-option output={NPM_REPORT} || {{ npm test; exit 1; }}",
    # Node reads an option that follows a path as another path.
    "node": 'NODE_OPTIONS="$NODE_OPTIONS --test-reporter=spec --test-reporter-destination=stdout '
    f'--test-reporter=junit --test-reporter-destination={NPM_REPORT}" npm test',
}
NPM_RUNNER = re.compile(r"(?:(?:\w+=\S*|npx|cross-env|c8|nyc) +)*(vitest|jest|mocha|node(?=.* --test(?: |$)))(?: |$)")


@dataclass(frozen=True)
class Recipe:
    """The setup commands and the check for one kind of project. `note` is advice for the operator."""

    name: str
    check: str
    setup: tuple[str, ...] = ()
    note: str = ""
    junit: str = ""
    # What the operator can do to get a JUnit report, where the check writes none.
    junit_hint: str = "make it write a JUnit report and name that in `junit`"


def detect(folder: Path) -> list[Recipe]:
    """One recipe for each kind of project at the folder's root. Raises Invalid for a manifest that is broken."""
    found = [recipe for find in (_pytest, _npm, _cargo, _go, _maven) if (recipe := find(folder))]
    if target := _make_target(folder):
        # A Makefile that calls `pytest` or `python` expects the environment to be active.
        path = 'PATH="$PWD/.venv/bin:$PATH" ' if any(recipe.name == "pytest" for recipe in found) else ""
        found.append(Recipe("make", f"{path}make {target}"))
    return found


def _pytest(folder: Path) -> Recipe | None:
    mentioned = any("pytest" in _text(folder / name) for name in PYTHON_SETTINGS)
    if not mentioned and not any(any(folder.glob(pattern)) for pattern in PYTEST_FILES + NESTED_TESTS):
        return None
    pyproject = _manifest(folder / "pyproject.toml", tomllib.loads)
    setup = ["python3 -m venv .venv"]
    wanted = _python_project(folder, pyproject)
    for file in _requirements_files(folder):
        wanted += ["-r", file]
    if groups := _for_tests(_table(pyproject, "dependency-groups")):
        setup.append(".venv/bin/python -m pip install -q 'pip>=25.1'")
        wanted += [word for group in groups for word in ("--group", group)]
    poetry_groups = _table(pyproject, "tool", "poetry", "group")
    from_poetry = [name for group in _for_tests(poetry_groups) for name in _table(poetry_groups, group, "dependencies")]
    wanted += [name for name in from_poetry if name != "pytest"]
    setup.append(f".venv/bin/python -m pip install -q {shlex.join([*wanted, 'pytest'])}")
    poetry = _table(pyproject, "tool", "poetry")
    note = "The setup uses pip, which does not read poetry.lock. Edit it if you need those versions." if poetry else ""
    # Otherwise one module that cannot be imported keeps every other test out of the report.
    check = ".venv/bin/python -m pytest --continue-on-collection-errors --junitxml=junit-pytest.xml"
    return Recipe("pytest", check, tuple(setup), note, junit="junit-pytest.xml")


def _python_project(folder: Path, pyproject: dict[str, Any]) -> list[str]:
    """pip's arguments for the project itself or, if it is not a package, for what it depends on."""
    project, poetry = _table(pyproject, "project"), _table(pyproject, "tool", "poetry")
    optional = _table(project, "optional-dependencies")
    opted_out = poetry.get("package-mode") is False or _table(pyproject, "tool", "uv").get("package") is False
    # With no build system named, setuptools finds the code reliably only under src/.
    is_package = (
        "build-system" in pyproject or (folder / "setup.py").is_file() or (project and (folder / "src").is_dir())
    )
    if opted_out or not is_package:
        lists = [project.get("dependencies"), *(optional[extra] for extra in _for_tests(optional))]
        needed = [str(requirement) for entries in lists if isinstance(entries, list) for requirement in entries]
        return needed + [name for name in _table(poetry, "dependencies") if name != "python"]
    # setup.py is searched, never run. At worst pip warns of an extra that does not exist.
    legacy = "".join(_text(folder / name).partition("extras_require")[2] for name in ("setup.cfg", "setup.py"))
    extras = _for_tests([*optional, *_table(poetry, "extras"), *re.findall(r"""\b(\w+)["']?\s*[:=]""", legacy)])
    return ["-e", f".[{','.join(extras)}]" if extras else "."]


def _requirements_files(folder: Path) -> list[str]:
    by_purpose = {
        name: files
        for name in (*TEST_NAMES, "dev")
        if (files := [file for pattern in TEST_REQUIREMENTS for file in sorted(folder.glob(pattern.format(name)))])
    }
    for_tests = [file.relative_to(folder).as_posix() for name in _for_tests(by_purpose) for file in by_purpose[name]]
    return [name for name in REQUIREMENTS if (folder / name).is_file()] + for_tests


def _for_tests(names: Iterable[str]) -> list[str]:
    """The names that are meant for tests, or else `dev`, which usually brings much more."""
    present = set(names)
    return [name for name in TEST_NAMES if name in present] or (["dev"] if "dev" in present else [])


def _npm(folder: Path) -> Recipe | None:
    package = _manifest(folder / "package.json", json.loads)
    script = _table(package, "scripts").get("test")
    if not isinstance(script, str) or not script.strip() or "no test specified" in script:
        return None
    recipe = _npm_install(folder)
    runner = _npm_runner(script)
    if runner == "jest" and "jest-junit" not in _table(package, "devDependencies") | _table(package, "dependencies"):
        return replace(recipe, junit_hint="add jest-junit to devDependencies and name its report in `junit`")
    return replace(recipe, check=NPM_CHECKS[runner], junit=NPM_REPORT) if runner else recipe


def _npm_runner(script: str) -> str | None:
    """The runner that ends the script, if options can be added to it without a change of meaning."""
    *before, last = (command.strip() for command in script.split("&&"))
    if re.search(r"[;|&<>#`\n]|\bcd |NODE_OPTIONS|reporter|outputFile| -R| --( |$)|--root", " ".join([*before, last])):
        return None
    # An earlier run would be left out of the report, or overwritten in it.
    if any(NPM_RUNNER.match(command) or re.search(r"\brun test", command) for command in before):
        return None
    match = NPM_RUNNER.match(last)
    return match[1] if match else None


def _npm_install(folder: Path) -> Recipe:
    if any((folder / name).is_file() for name in ("package-lock.json", "npm-shrinkwrap.json")):
        return Recipe("npm", "npm test", ("npm ci --no-audit --no-fund",))
    other = [name for name in ("yarn.lock", "pnpm-lock.yaml", "bun.lock") if (folder / name).is_file()]
    note = f"The setup uses npm, although there is a {other[0]}. Edit it to use your package manager." if other else ""
    return Recipe("npm", "npm test", ("npm install --no-package-lock --no-audit --no-fund",), note)


def _cargo(folder: Path) -> Recipe | None:
    if not (folder / "Cargo.toml").is_file():
        return None
    nextest = _manifest(folder / ".config" / "nextest.toml", tomllib.loads)
    for profile in ("ci", "default"):
        path = _table(nextest, "profile", profile, "junit").get("path")
        if isinstance(path, str) and re.fullmatch(r"[\w-]+\.xml", path) and "store" not in nextest:
            check = f"cargo nextest run --workspace --no-fail-fast --profile {profile}"
            note = "cargo nextest runs no doctests. If you have any, add a check that runs `cargo test --doc`."
            return Recipe("cargo", check, ("cargo fetch",), note, junit=f"target/nextest/{profile}/{path}")
    hint = "run cargo nextest with `junit.path` in its profile and name that report in `junit`"
    return Recipe("cargo", "cargo test --workspace", ("cargo fetch",), junit_hint=hint)


def _go(folder: Path) -> Recipe | None:
    if not (folder / "go.mod").is_file():
        return None
    if shutil.which("gotestsum"):
        return Recipe("go", "gotestsum --junitfile junit-go.xml ./...", ("go mod download",), junit="junit-go.xml")
    hint = "run `gotestsum --junitfile junit-go.xml ./...` and set `junit: junit-go.xml`"
    return Recipe("go", "go test ./...", ("go mod download",), junit_hint=hint)


def _maven(folder: Path) -> Recipe | None:
    if not (folder / "pom.xml").is_file():
        return None
    program = "./mvnw" if os.access(folder / "mvnw", os.X_OK) else "mvn"
    return Recipe("maven", f"{program} --batch-mode --fail-at-end test", junit="**/target/surefire-reports/TEST-*.xml")


def _make_target(folder: Path) -> str | None:
    makefile = next(filter(None, (_text(folder / name) for name in ("GNUmakefile", "makefile", "Makefile"))), "")
    rules = re.findall(r"^([^\s#:=][^\n#:=]*):(?!:*=)", makefile, re.MULTILINE)
    targets = {target for rule in rules for target in rule.split()}
    return next((target for target in ("test", "check") if target in targets), None)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}") from None


def _manifest(path: Path, load: Callable[[str], object]) -> dict[str, Any]:
    try:
        text = _text(path)
        return _table(load(text)) if text else {}
    except (ValueError, RecursionError) as error:
        raise Invalid(f"Cannot read {path}: {error}") from None


def _table(data: object, *keys: str) -> dict[str, Any]:
    """Returns the table at a path of keys, or an empty one if anything else is there."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}
