"""Whether git and the agent programs are new enough. A version that cannot be read only warns."""

import shlex
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from django.conf import settings

from harnesses.adapters import launchers, versions
from harnesses.adapters.versions import Need, Program, Version, format_version
from harnesses.launch import shell_command
from harnesses.models import Harness
from harnesses.protocol.job import BackendChoice
from loops import sandbox
from loops.definitions.schema import Definition
from loops.errors import UserError
from loops.git.commands import git
from loops.git.remove_tree import remove_tree
from loops.preflight.report import Gate

OLDEST_GIT = (2, 39)
TIMEOUT_SECONDS = 20.0
# Every dispatch and firing runs a preflight, so a program's answer is used again for this long.
CACHE_SECONDS = 600.0

# When each program was asked, and its version. The key is its command, its environment and its file's change time.
_answers: dict[str, tuple[float, Version | None]] = {}


def git_gate() -> Gate:
    try:
        version = versions.read(git("version").decode(errors="replace"))
    except UserError:
        version = None
    return _judge("git", "git", version, OLDEST_GIT, "Install a newer git.")


def needs_of(definition: Definition) -> set[Need]:
    """What the loop asks of the harness that does its work."""
    asked = {
        Need.RESUME: definition.context == "resume",
        Need.TOOL_RAILS: bool(definition.rails_at("before_tool")),
        Need.SKILLS: bool(definition.skills),
        Need.MCP_SERVERS: bool(definition.mcp_servers),
    }
    return {need for need, is_asked in asked.items() if is_asked}


def program_gate(
    name: str,
    harness: Harness,
    program: Program,
    needs: set[Need],
    search_path: str | None,
    backend: BackendChoice,
    definition: Definition | None,
) -> Gate:
    oldest, need = program.floor(needs)
    version = _version_of(harness, oldest, search_path, backend, definition)
    advice = f"Upgrade it, for example with: npm install -g {program.package}@latest"
    return _judge(name, program.title, version, oldest, advice, f" with {need}" if need else "")


def _judge(name: str, title: str, version: Version | None, oldest: Version, advice: str, purpose: str = "") -> Gate:
    requirement = f"The oldest version that works{purpose} is {format_version(oldest)}."
    if version is None:
        return Gate(name, "warning", f"The version of {title} could not be read. {requirement}")
    if version < oldest:
        return Gate(
            name, "failed", f"This is {title} {format_version(version)}, which is too old. {requirement} {advice}"
        )
    return Gate(name, "passed", f"This is {title} {format_version(version)}. {requirement}")


def _version_of(
    harness: Harness, oldest: Version, search_path: str | None, backend: BackendChoice, definition: Definition | None
) -> Version | None:
    """Returns the program's version, from the cache if it was read recently, or None if it cannot be read.

    A version that is too old is read again each time, so that an upgrade behind a launcher counts at once.
    """
    env = versions.OFFLINE | harness.env | ({"PATH": search_path} if search_path else {})
    found = shutil.which(harness.arguments[0], path=search_path)
    key = repr((harness.arguments, env, definition and definition.readable, found and Path(found).stat().st_ctime_ns))
    if key in _answers:
        asked_at, version = _answers[key]
        if time.monotonic() - asked_at < CACHE_SECONDS and (version is None or version >= oldest):
            return version
    version = _ask(harness, env, backend, definition)
    _answers[key] = time.monotonic(), version
    return version


def _ask(
    harness: Harness, env: dict[str, str], backend: BackendChoice, definition: Definition | None
) -> Version | None:
    """Asks the program for its version. It runs in an empty folder, with none of the harness's secrets."""
    folder = Path(tempfile.mkdtemp(dir=settings.HOME, prefix="preflight-"))
    try:
        (folder / "checkout").mkdir()
        script = shlex.join(versions.version_command(harness.arguments))
        sandbox_spec = sandbox.for_trial(harness, folder / "private", backend, definition)
        # A launcher such as npx fetches the program before that can print its version.
        registries = launchers.hosts(harness.arguments, {"HOME": str(Path.home())} | env)
        network = replace(sandbox_spec.network, hosts=[*sandbox_spec.network.hosts, *registries])
        sandbox_spec = replace(sandbox_spec, network=network)
        outcome = shell_command.run(
            shell_command.Command(script, str(folder / "checkout"), TIMEOUT_SECONDS, env, [], sandbox_spec)
        )
    except OSError:
        return None
    finally:
        remove_tree(folder)
    return versions.read(outcome.output) if outcome.exit_code == 0 else None
