"""The preflight's word on old programs. Each program is a test double that only says a version."""

import os
import shutil

import pytest

from harnesses.models import Harness
from loops.errors import Refused
from loops.preflight.gates import examine

RAILS = {"rails": [{"name": "no", "deny_commands": ["touch"]}]}


def install(tower, name, script):
    program = tower.folder / "programs" / name
    program.parent.mkdir(exist_ok=True)
    program.unlink(missing_ok=True)
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return program


def loop_on(tower, name, script, **keys):
    kind = {"claude": "claude-code", "codex": "codex", "opencode": "acp"}[name]
    env = {"ANTHROPIC_API_KEY": "dummy", "OPENAI_API_KEY": "dummy"}
    Harness.objects.create(name="agent", kind=kind, command=[str(install(tower, name, script))], env=env)
    return tower.loop(harness="agent", **keys)


def gate(loop, name="version"):
    return next(each for each in examine(loop.revision).gates if each.name == name)


@pytest.mark.parametrize(
    ("name", "answer", "keys", "status", "floor"),
    [
        ("codex", "WARNING: no aliases\ncodex-cli 0.99.0", {}, "failed", "works is 0.148.0"),
        ("codex", "codex-cli 0.148.0", {}, "passed", "works is 0.148.0"),
        ("codex", "codex-cli 0.148.0", RAILS, "failed", "with rails at `before_tool` is 0.154.0"),
        ("codex", "codex-cli 0.0.0", {}, "warning", "works is 0.148.0"),
        ("claude", "2.1.199 (Claude Code)", RAILS, "failed", "is 2.1.200"),
        ("claude", "2.1.199 (Claude Code)", {}, "passed", "The oldest version"),
        ("opencode", "1.3.2", {}, "failed", "The oldest version"),
        ("opencode", "no such option", {}, "warning", "The oldest version"),
    ],
)
def test_a_program_is_held_to_the_oldest_version_that_does_what_the_loop_asks(tower, name, answer, keys, status, floor):
    found = gate(loop_on(tower, name, f"echo '{answer}'", **keys))
    assert (found.status, floor in found.detail) == (status, True)


def test_an_old_program_stops_a_dispatch_until_it_is_upgraded_and_is_then_asked_once(tower):
    loop, log = loop_on(tower, "codex", "echo codex-cli 0.147.0"), tower.folder / "asked"
    with pytest.raises(Refused, match=r"Codex 0\.147\.0, which is too old.*npm install -g @openai/codex"):
        tower.dispatch(loop)
    install(tower, "codex", f"echo $1 >> {log}; echo codex-cli 0.177.3")
    assert ([gate(loop).status for _ in range(2)], log.read_text()) == (["passed"] * 2, "--version\n")


def test_an_old_git_is_named(tower, monkeypatch):
    loop = tower.loop("true")
    assert "2.39" in gate(loop, "git").detail
    script = f'case "$*" in *" version") echo git version 2.30.2;; *) exec {shutil.which("git")} "$@";; esac'
    monkeypatch.setenv("PATH", f"{install(tower, 'git', script).parent}{os.pathsep}{os.environ['PATH']}")
    assert gate(loop, "git").status == "failed"
