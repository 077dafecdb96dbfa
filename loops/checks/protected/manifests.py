"""Files that hold both dependencies, which an agent may change, and test settings, which it may not."""

import ast
import configparser
import copy
import json
import re
import tomllib
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any
from xml.etree.ElementTree import Element

import tomli_w
from defusedxml import ElementTree

from loops.checks.protected import cmake
from loops.checks.protected.command_files import words_of

Keys = tuple[str, ...]
Table = dict[str, Any]

PYTHON_TOOLS = {"pytest", "coverage", "tox", "nox", "poe", "taskipy"}
NODE_SETTINGS = ("jest", "jest-junit", "vitest", "mocha", "ava", "tap", "nyc", "c8", "config", "bin", "directories")
NODE_TOOLS = re.compile(r"(@?jest|@?vitest|mocha|ava|tap|chai|expect|assert|node|npm|tsx|typescript|eslint)([-/].*)?")
RUNNER_PACKAGES = {"jest", "vitest", "mocha", "ava", "tap", "chai", "expect"}
DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
# Scripts that npm runs by itself during an install.
HOOKS = ("install", "prepare", "prepublish", "dependencies")
SETUP_HOOKS = ("cmdclass", "data_files", "scripts", "distclass", "test_suite", None)
# The elements of a `pom.xml` that cannot turn tests off: those at any depth, and those at its top.
POM_NEUTRAL = re.compile(r"dependencies|dependencyManagement|revision|version(\..*)?|.*([.-]version|Version|Timestamp)")
POM_METADATA = {
    *"name description url scm licenses developers contributors organization inceptionYear issueManagement".split(),
    *"ciManagement distributionManagement".split(),
}


def is_manifest(name: str) -> bool:
    """Whether a file of this name is a manifest. `name` is in lower case, without its folder."""
    return name in MERGED or name in WHOLE or cmake.is_script(name)


def restored(name: str, before: bytes, after: bytes, words: set[str]) -> bytes | None:
    """Returns the file's content with its test settings put back as they were in `before`.

    That is `after` itself if the settings are unchanged. None means that the whole file must be put back. `before` is
    empty for a new file. `words` are the words of the loop's commands.
    """
    try:
        old, new = before.decode("utf-8-sig"), after.decode("utf-8-sig")
        if cmake.is_script(name):
            script = cmake.restored(old, new, words)
            return after if script == new else script.encode()
        if name in MERGED:
            load, dump, keys_of = MERGED[name]
            old_table: Table = load(old) if old.strip() else {}
            new_table: Table = load(new) if new.strip() else {}
            merged = _put_back(old_table, new_table, list(keys_of(old_table, new_table, words)))
            return after if merged == new_table else dump(merged).encode()
        settings_of = WHOLE[name]
        return after if settings_of(old, old, words) == settings_of(new, old, words) else None
    except (ValueError, TypeError, AttributeError, SyntaxError, RecursionError, MemoryError, configparser.Error):
        # What cannot be read cannot be shown to be harmless.
        return None


def scripts_in_use(package: Table, words: set[str]) -> dict[str, str]:
    """The npm scripts that the words name, those that they name in turn, and their `pre` and `post` scripts."""
    scripts = {name: str(text) for name, text in _lookup(package, ("scripts",), {}).items()}
    used: dict[str, str] = {}
    wanted = words | set(HOOKS) | {"test"}
    while found := {name: scripts[name] for name in _named(scripts.keys() - used.keys(), wanted)}:
        used |= found
        wanted = wanted.union(*map(words_of, found.values()))
    return used


def _named(scripts: set[str], words: set[str]) -> Iterator[str]:
    # A word such as `test:` is what is left of `test:$KIND` or `test:{a,b}`.
    starts = tuple(word for word in words if word.endswith((":", "-")))
    patterns = [word for word in words if "*" in word]
    for script in scripts:
        for name in {script, re.sub("^(pre|post)", "", script)}:
            if name in words or name.startswith(starts) or any(fnmatchcase(name, each) for each in patterns):
                yield script


def _lookup(data: Any, keys: Keys, default: Any = None) -> Any:
    """Returns the value at a path of keys in nested tables, or the default."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return default if data is None else data


def _put_back(before: Table, after: Table, places: list[Keys]) -> Table:
    """Returns a copy of `after` that has the values of `before` at these paths of keys."""
    merged = copy.deepcopy(after)
    for keys in places:
        if (old := _lookup(before, keys)) != _lookup(after, keys):
            table = merged
            for key in keys[:-1]:
                table = table.setdefault(key, {})
            table.pop(keys[-1], None)
            if old is not None:
                table[keys[-1]] = old
    return merged


def _package_keys(before: Table, after: Table, words: set[str]) -> Iterator[Keys]:
    """Yields the paths of the protected keys in a `package.json`."""
    yield from ((key,) for key in NODE_SETTINGS)
    for key in ("overrides", "resolutions", "pnpm", "packageManager"):
        if _without_versions(before.get(key)) != _without_versions(after.get(key)):
            yield (key,)
    yield from (
        (key,)
        for tool, key in (("eslint", "eslintConfig"), ("prettier", "prettier"), ("jest", "babel"))
        if tool in words
    )
    yield from (("scripts", name) for name in scripts_in_use(before, words) | scripts_in_use(after, words))
    known = {name for group in DEPENDENCIES for name in _lookup(before, (group,), {})}
    # A package can import itself by name, and a workspace takes the place of the package that it is named after.
    if after.get("name") in known | RUNNER_PACKAGES:
        yield ("name",)
    for group in DEPENDENCIES:
        for name, source in _lookup(after, (group,), {}).items():
            # Anything but a version points a name that the tests rely on at other code.
            if (name in known or NODE_TOOLS.fullmatch(name)) and re.search(r"[:/]|^\.|\.tgz$", source):
                yield group, name


def _without_versions(value: object) -> object:
    """Returns a setting of `package.json` without the plain versions in it, such as `^1.2` or that of `pnpm@9.1.0`."""
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _without_versions(each)) is not None} or None
    if isinstance(value, str):
        return re.sub(r"(^[<>=^~]*|@)\d[\w.+ <>=^~|*-]*$", "", value[:500]) + value[500:] or None
    return value


def _pyproject_keys(before: Table, after: Table, words: set[str]) -> Iterator[Keys]:
    """Yields the paths of the protected keys in a `pyproject.toml`."""
    linters = words & {"ruff", "mypy", "pyright", "pylint", "black", "isort", "flake8", "ty"}
    yield from (("tool", name) for name in sorted(PYTHON_TOOLS | linters))
    yield from [("project", "entry-points", "pytest11"), ("tool", "poetry", "plugins", "pytest11")]
    yield from [("tool", "hatch", "envs"), ("tool", "hatch", "build", "hooks"), ("tool", "pdm", "scripts")]
    yield from [
        ("tool", "setuptools", "cmdclass"),
        ("tool", "setuptools", "data-files"),
        ("build-system", "backend-path"),
    ]
    yield from [("tool", "setuptools", "script-files"), ("tool", "uv", "sources", "pytest")]
    if "entry-points" in _lookup(after, ("project", "dynamic"), []):
        yield "project", "dynamic"
    if _lookup(after, ("project", "name"), "").lower() in ("pytest", "pluggy"):
        yield "project", "name"
    for scripts in (("project", "scripts"), ("project", "gui-scripts"), ("tool", "poetry", "scripts")):
        yield from ((*scripts, name) for name in ("pytest", "py.test", "python", "python3", "coverage", *linters))


def _setup_cfg(text: str, base: str, words: set[str]) -> object:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    tools = re.compile("|".join(["pytest", "coverage", "tox", "aliases", "data_files", *words & {"flake8", "mypy"}]))
    return {name: dict(parser[name]) for name in parser.sections() if tools.search(name) or "pytest11" in parser[name]}


def _setup_py(text: str, base: str, words: set[str]) -> object:
    """All the code that an install runs, apart from the plain values that are handed to `setup`."""
    code = []
    for node in ast.parse(text).body:
        call = node.value if isinstance(node, ast.Expr) else None
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("setup") and not call.args:
            arguments = ((each.arg, ast.unparse(each.value), _is_plain(each.value)) for each in call.keywords)
            code += [
                f"{name}={value}"
                for name, value, is_plain in arguments
                if name in SETUP_HOOKS or not is_plain or (name in ("name", "entry_points") and "pytest" in value)
            ]
        elif not (isinstance(node, ast.Assign) and _is_plain(node.value) and "pytest11" not in ast.unparse(node)):
            line = ast.unparse(node)
            if not re.match("(from|import) setuptools", line):
                code.append(line)
    return code


def _is_plain(value: ast.expr) -> bool:
    """Whether the expression calls no function other than `find_packages`."""
    calls = (ast.unparse(node.func) for node in ast.walk(value) if isinstance(node, ast.Call))
    return all(call.endswith("find_packages") for call in calls)


def _package_lock(text: str, base: str, words: set[str]) -> object:
    """Returns the packages that newly take the place of a known one from outside a registry, or that bring programs."""
    known, packages = (_lookup(json.loads(each or "{}"), ("packages",), {}) for each in (base, text))

    def origin(place: str, package: Table) -> object:
        resolved = package.get("resolved", "http")
        if place.startswith("node_modules/") and resolved.startswith("http"):
            return package.get("name")
        return [resolved, package.get("name"), package.get("bin")]

    return [
        place
        for place, package in packages.items()
        if place and (found := origin(place, package))
        if (found != origin(place, known[place]) if place in known else "bin" in package)
    ]


def _go_mod(text: str, base: str, words: set[str]) -> object:
    """Returns the `replace` lines that redirect a module which the base's file names."""
    known = set(base.split())
    return [
        line.split()
        for line in text.splitlines()
        if "=>" in line and known & set(re.findall(r"\S+\.\S+/\S+", line)[:1])
    ]


def _cargo(text: str, base: str, words: set[str]) -> object:
    """Returns the settings that decide which tests Cargo builds and runs, and any removed workspace members."""
    manifest = tomllib.loads(text)
    targets = [manifest.get("lib", {}), *manifest.get("bin", []), *manifest.get("test", [])]
    switches = ("test", "doctest", "harness", "required-features")
    places = ["package.autotests", "profile.test", "workspace.default-members", "workspace.exclude", "patch", "replace"]
    if "clippy" in words:
        places += ["lints", "workspace.lints"]
    members = set(_lookup(manifest, ("workspace", "members"), []))
    return (
        [each for each in targets if each.keys() & switches and not each.get("path", "").startswith("fuzz_targets/")],
        manifest.get("test"),
        [_lookup(manifest, tuple(place.split("."))) for place in places],
        set(_lookup(tomllib.loads(base), ("workspace", "members"), [])) - members,
    )


def _pom(text: str, base: str, words: set[str]) -> object:
    """Returns all but the dependencies, versions and metadata. A plugin, profile or property can turn tests off."""

    def settings(element: Element) -> object:
        name = element.tag.rpartition("}")[2]
        if POM_NEUTRAL.fullmatch(name):
            return None
        return name, element.attrib, (element.text or "").split(), [*filter(None, map(settings, element))]

    sections = ElementTree.fromstring(text) if text else ()
    return [*filter(None, (settings(each) for each in sections if each.tag.rpartition("}")[2] not in POM_METADATA))]


def _gradle(text: str, base: str, words: set[str]) -> object:
    """Returns every line except those that declare a dependency."""
    declares = re.compile(
        r"""\w*(?:[iI]mplementation|[aA]pi|Only|Processor)[ (]+(?:['"][\w.:@+-]+['"]|libs\.[\w.]+)\)?"""
    )
    return [line for line in map(str.strip, text.splitlines()) if line and not declares.fullmatch(line)]


# In these files, settings are put back key by key. Each has a parser, a writer and a function for its protected keys.
MERGED: dict[str, tuple[Callable[[str], Any], Callable[[Table], str], Callable[..., Iterator[Keys]]]] = {
    "package.json": (json.loads, json.dumps, _package_keys),
    "pyproject.toml": (tomllib.loads, tomli_w.dumps, _pyproject_keys),
}
# These files are put back whole if their settings changed. Each function takes the file's text, the base's text and the
# commands' words, and returns the settings in a form that can be compared.
WHOLE: dict[str, Callable[[str, str, set[str]], object]] = {
    "setup.cfg": _setup_cfg,
    "setup.py": _setup_py,
    **dict.fromkeys(("package-lock.json", "npm-shrinkwrap.json"), _package_lock),
    "go.mod": _go_mod,
    "cargo.toml": _cargo,
    "pom.xml": _pom,
    **dict.fromkeys(("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"), _gradle),
}
