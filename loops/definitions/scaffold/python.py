"""The recipe for a Python project: an environment from its lock file or its manifests, and pytest."""

import configparser
import os
import re
import shlex
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loops.definitions.scaffold import python_groups
from loops.definitions.scaffold.manifests import Table, read_text, read_toml, strings, table
from loops.definitions.scaffold.python_groups import TEST_NAMES, Groups, choose, name_of, requirements_of
from loops.definitions.scaffold.recipe import TOOLS, Project, ProposedCheck, Recipe

SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini")
PYTEST_FILES = ("pytest.ini", "pytest.toml", "conftest.py", "test_*.py", "*_test.py")
NESTED_TESTS = ("test*/**/test_*.py", "test*/**/*_test.py", "*/tests/test_*.py", "src/*/tests/test_*.py")
REQUIREMENTS = ("requirements.txt", "requirements/base.txt")
TEST_REQUIREMENTS = ("requirements[-_]{}.txt", "{}[-_]requirements.txt", "requirements/{}.txt", "{}/requirements.txt")
PIP_SETTINGS = ("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
REPORT, COVERAGE = "junit-pytest.xml", "coverage-pytest.xml"


@dataclass(frozen=True)
class Environment:
    """The commands that make a virtual environment, and the requirements that they are known to install."""

    # The program that the commands need, if it does not come with Python.
    tool: str
    commands: list[str]
    requirements: list[str]
    # The environment's path from the project's folder.
    path: str = ".venv"


def recipe(project: Project) -> Recipe | None:
    folder = project.folder
    mentioned = any("pytest" in read_text(folder / name) for name in SETTINGS)
    if not mentioned and not any(any(folder.glob(pattern)) for pattern in PYTEST_FILES + NESTED_TESTS):
        return None
    environment = _environment(project, read_toml(folder / "pyproject.toml"))
    # Without this option, one module that cannot be imported keeps every other test out of the report.
    run = f"{environment.path}/bin/python -m pytest --continue-on-collection-errors --junitxml={REPORT}"
    setup = (*_provide(environment.tool), *project.inside(*environment.commands))
    if "pytest-cov" not in map(name_of, environment.requirements):
        return Recipe((ProposedCheck("pytest", run, REPORT),), setup)
    # Measuring must not bring in a threshold that a plain run of pytest does not have.
    is_on = any("--cov" in _pytest_options(folder / name) for name in (*SETTINGS, "pytest.ini", "pytest.toml"))
    run += f"{'' if is_on else ' --cov --cov-fail-under=0'} --cov-report=xml:{COVERAGE}"
    return Recipe((ProposedCheck("pytest", run, REPORT, COVERAGE),), setup)


def _pytest_options(path: Path) -> str:
    """Returns the text of `addopts` in a file of settings, with the indented lines that continue it."""
    found = re.search(r"^addopts\b.*(?:\n[ \t].*)*", read_text(path), re.MULTILINE)
    return found[0] if found else ""


def has_manifest(project: Project) -> bool:
    return project.has(*SETTINGS, *REQUIREMENTS)


def _provide(tool: str) -> tuple[str, ...]:
    """Returns the commands that install the tool for this checkout, on a machine that lacks it."""
    if not tool:
        return ()
    place = f"{TOOLS}/{tool}"
    install = f'python3 -m venv "{place}"; "{place}/bin/pip" install -q {tool}; PATH="$PATH:{place}/bin"'
    return (f"command -v {tool} >/dev/null || {{ {install}; }}",)


def _environment(project: Project, pyproject: Table) -> Environment:
    if pyproject:
        if workspace := _uv_workspace(project):
            return _from_uv_lock(project, workspace, pyproject)
        if project.has("poetry.lock"):
            return _from_poetry_lock(pyproject)
        if project.has("pdm.lock"):
            return _from_pdm_lock(pyproject, read_toml(project.folder / "pdm.lock"))
    return _from_manifests(project, pyproject)


def _uv_workspace(project: Project) -> Project | None:
    """Returns the folder whose uv.lock covers the project: its own, or that of a workspace which has it as a member."""
    for above in project.upwards():
        if above.has("uv.lock"):
            place = project.folder.relative_to(above.folder).as_posix()
            is_member = re.search(f'(editable|virtual) = "{re.escape(place)}"', read_text(above.folder / "uv.lock"))
            return above if above == project or is_member else None
    return None


def _from_uv_lock(project: Project, workspace: Project, pyproject: Table) -> Environment:
    groups, extras = python_groups.uv_groups(pyproject), python_groups.extras(pyproject)
    in_groups, in_extras = choose(groups, extras)
    options = ["--frozen", "--no-default-groups", *_each("--group", in_groups), *_each("--extra", in_extras)]
    settings = table(pyproject, "tool", "uv")
    if "workspace" in settings:
        options.append("--all-packages")
    unneeded = python_groups.developer_tools(groups, in_groups) + python_groups.developer_tools(extras, in_extras)
    # Only `export` can leave out a package with its dependencies, but it forgets which index each package is from.
    if unneeded and workspace == project and not {"index", "index-url", "extra-index-url"} & set(settings):
        options += ["--no-hashes", *_each("--prune", unneeded)]
        export = f'uv export -q {shlex.join(options)} -o "$TMPDIR/requirements.txt"'
        commands = [export, "uv venv -q", 'uv pip install -q --no-deps -r "$TMPDIR/requirements.txt"']
    else:
        commands = [f"uv sync -q {shlex.join(options)}"]
    requirements = _requirements(pyproject, groups, in_groups, in_extras)
    if "pytest" not in map(name_of, requirements):
        commands.append("uv pip install -q pytest")
    return Environment("uv", commands, requirements, os.path.relpath(workspace.folder / ".venv", project.folder))


def _from_poetry_lock(pyproject: Table) -> Environment:
    groups = python_groups.poetry_groups(pyproject)
    old_extras = {name: strings(each) for name, each in table(pyproject, "tool", "poetry", "extras").items()}
    extras = {**python_groups.extras(pyproject), **old_extras}
    in_groups, in_extras = choose(groups, extras)
    options = ["--only", ",".join(["main", *in_groups]), *_each("--extras", in_extras)]
    install = f"POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction {shlex.join(options)}"
    requirements = requirements_of(groups, in_groups) + requirements_of(extras, in_extras)
    return Environment("poetry", [install, *_add_pytest(requirements)], requirements)


def _from_pdm_lock(pyproject: Table, lock: Table) -> Environment:
    locked = strings(table(lock, "metadata").get("groups"))
    declared = {**python_groups.extras(pyproject), **python_groups.pdm_groups(pyproject)}
    groups = {name: each for name, each in declared.items() if name in locked or not locked}
    chosen = python_groups.for_tests(groups)
    install = f"pdm sync {shlex.join(_each('--group', chosen) or ['--prod'])}"
    requirements = requirements_of(groups, chosen)
    return Environment(
        "pdm", ["python3 -m venv --without-pip .venv", install, *_add_pytest(requirements)], requirements
    )


def _add_pytest(requirements: list[str]) -> list[str]:
    if "pytest" in map(name_of, requirements):
        return []
    return [".venv/bin/python -m ensurepip >/dev/null", ".venv/bin/python -m pip install -q pytest"]


def _from_manifests(project: Project, pyproject: Table) -> Environment:
    """Returns the environment of a project with no lock file."""
    groups, standard = python_groups.poetry_groups(pyproject), python_groups.dependency_groups(pyproject)
    groups = {**python_groups.pdm_groups(pyproject), **python_groups.uv_groups(pyproject), **groups}
    extras = _all_extras(project.folder, pyproject)
    in_groups, in_extras = choose(groups, extras)
    files = _requirements_files(project.folder)
    wanted = [*_project_itself(project, pyproject, extras, in_extras), *_each("-r", files)]
    for name in in_groups:
        unneeded = python_groups.developer_tools(groups, [name])
        if standard.get(name) == groups[name] and not unneeded:
            wanted += ["--group", name]
        else:
            wanted += [each for each in groups[name] if name_of(each) not in unneeded and each != "pytest"]
    requirements = _requirements(pyproject, groups, in_groups, in_extras)
    requirements += [line for file in files for line in read_text(project.folder / file).splitlines()]
    arguments = shlex.join([*wanted, "pytest"])
    # uv takes a fraction of pip's time, but does not read pip's settings.
    if shutil.which("uv") and not _pip_has_own_index():
        return Environment("uv", ["uv venv -q", f"uv pip install -q {arguments}"], requirements)
    upgrade = [".venv/bin/python -m pip install -q 'pip>=25.1'"] if "--group" in wanted else []
    install = f".venv/bin/python -m pip install -q {arguments}"
    return Environment("", ["python3 -m venv .venv", *upgrade, install], requirements)


def _all_extras(folder: Path, pyproject: Table) -> Groups:
    # setup.py is searched, never run. At worst the installer warns of an extra that does not exist.
    legacy = "".join(read_text(folder / name).partition("extras_require")[2] for name in ("setup.cfg", "setup.py"))
    names = [*table(pyproject, "tool", "poetry", "extras"), *re.findall(r"""\b(\w+)["']?\s*[:=]""", legacy)]
    return {**{name: [] for name in names}, **python_groups.extras(pyproject)}


def _project_itself(project: Project, pyproject: Table, extras: Groups, chosen: list[str]) -> list[str]:
    """Returns the installer's arguments for the project or, if it is not a package, for what it depends on."""
    metadata, poetry = table(pyproject, "project"), table(pyproject, "tool", "poetry")
    opted_out = poetry.get("package-mode") is False or table(pyproject, "tool", "uv").get("package") is False
    # With no build system named, setuptools finds the code reliably only under src/.
    has_src = metadata and (project.folder / "src").is_dir()
    unneeded = python_groups.developer_tools(extras, chosen)
    needed = [each for each in requirements_of(extras, chosen) if name_of(each) not in unneeded and each != "pytest"]
    if opted_out or not ("build-system" in pyproject or project.has("setup.py") or has_src):
        from_poetry = [name for name in table(poetry, "dependencies") if name != "python"]
        return strings(metadata.get("dependencies")) + needed + from_poetry
    return ["-e", ".", *needed] if unneeded or not chosen else ["-e", f".[{','.join(chosen)}]"]


def _requirements(pyproject: Table, groups: Groups, in_groups: list[str], in_extras: list[str]) -> list[str]:
    extras = python_groups.extras(pyproject)
    own = strings(table(pyproject, "project").get("dependencies"))
    return own + requirements_of(groups, in_groups) + requirements_of(extras, filter(extras.__contains__, in_extras))


def _requirements_files(folder: Path) -> list[str]:
    by_purpose = {
        name: [file.relative_to(folder).as_posix() for file in files]
        for name in (*TEST_NAMES, "dev")
        if (files := [file for pattern in TEST_REQUIREMENTS for file in sorted(folder.glob(pattern.format(name)))])
    }
    for_tests = requirements_of(by_purpose, python_groups.for_tests(by_purpose))
    return [name for name in REQUIREMENTS if (folder / name).is_file()] + for_tests


def _pip_has_own_index() -> bool:
    settings = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeError):
        settings.read([*map(os.path.expanduser, PIP_SETTINGS), os.environ.get("PIP_CONFIG_FILE", "")])
    indexes = [value for section in settings.values() for key, value in section.items() if key.endswith("index-url")]
    indexes += [os.environ.get(name, "") for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL")]
    return any("http" in index for index in indexes)


def _each(option: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (option, value)]
