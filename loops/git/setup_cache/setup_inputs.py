"""Guesses whether a change touches what the loop's setup reads.

The guess only saves time: no passing verdict depends on it.
"""

import posixpath
import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from pathspec import GitIgnoreSpec

_PATTERNS = """
    *.lock *.lockb *.lockfile *-lock.* *.lock.* requirements*.txt requirements*.in requirements/ constraints*.txt
    pyproject.toml setup.py setup.cfg MANIFEST.in Pipfile environment.y*ml pixi.toml uv.toml pip.conf tox.ini
    package.json npm-shrinkwrap.json pnpm-workspace.yaml .npmrc .yarnrc* deno.json* Cargo.toml go.mod go.sum go.work*
    pom.xml *.gradle *.gradle.kts gradle.properties *.versions.toml build.sbt Gemfile *.gemspec composer.json mix.exs
    *.csproj *.fsproj *.props packages.config pubspec.yaml Package.swift Package.resolved *.cabal stack.yaml
    Makefile GNUmakefile *.mk CMakeLists.txt *.cmake meson.build conanfile.* vcpkg.json *.nix
    .python-version .nvmrc .node-version .tool-versions mise.toml .mise.toml rust-toolchain*
"""
# Manifests, lock files and build files.
MANIFESTS = GitIgnoreSpec.from_lines(_PATTERNS.split())


def are_touched(setup: str, paths: Collection[str]) -> bool:
    """Whether any of the paths is a manifest, or is a file or in a folder that the script names."""
    # An editable install names a folder, and yet copies nothing from it.
    script = re.sub(r"(?<!\S)(-e|--editable)[ =]+['\"]?\.\S*", " ", setup)
    named = {posixpath.normpath(word) for word in re.findall(r"[\w./*?@+-]+", script)}
    if "." in named:
        return bool(paths)
    patterns = [form for word in named for form in (word, f"{word}/*", f"*/{word}")]
    return any(MANIFESTS.match_file(path) or any(fnmatchcase(path, each) for each in patterns) for path in paths)
