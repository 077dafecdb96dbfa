"""Builds the sandbox of each kind of run. A run's checkout is the folder `checkout` beside its private folder."""

import os
from dataclasses import replace
from pathlib import Path

from django.conf import settings

from harnesses.models import Harness
from harnesses.protocol.containment import ResourceCaps
from harnesses.protocol.job import BackendChoice, SandboxSpec, Services
from harnesses.sandbox import masked_paths
from loops.definitions.schema import Check, Definition
from loops.git.remotes import local_path
from loops.installation import secrets
from loops.models import Loop, LoopRevision
from loops.sandbox import hidden_checks, network, visible_mirrors
from loops.sandbox.backend import here


def for_setup(revision: LoopRevision, private: Path) -> SandboxSpec:
    return _base_spec(revision, private)


def for_check(revision: LoopRevision, private: Path, check: Check) -> SandboxSpec:
    spec = _base_spec(revision, private, check)
    return replace(spec, services=_services(revision.definition, private, required=True))


def for_rail(revision: LoopRevision, private: Path) -> SandboxSpec:
    """Returns the read-only sandbox of a script rail, which the loop's own preflight gates get too."""
    return replace(_base_spec(revision, private), read_only=True)


def for_trial(harness: Harness, private: Path, backend: BackendChoice) -> SandboxSpec:
    """Returns the sandbox for testing whether the harness's program can sign in, with no loop and no repository."""
    masked = list(map(str, _private_places()))
    return SandboxSpec(str(private), backend=backend, masked=masked, writable=_writable(harness))


def for_agent(revision: LoopRevision, private: Path, harness: Harness, *, at_base: bool) -> SandboxSpec:
    """Returns the agent's sandbox, with the loop's services.

    Unless `at_base` is true, the agent starts even if the services fail, since its earlier work may have broken them.
    """
    spec = _base_spec(revision, private)
    services = _services(revision.definition, private, required=at_base)
    return replace(spec, services=services, writable=_writable(harness))


def for_reviewer(revision: LoopRevision, private: Path, harness: Harness) -> SandboxSpec:
    return replace(_base_spec(revision, private), read_only=True, writable=_writable(harness))


def _base_spec(revision: LoopRevision, private: Path, check: Check | None = None) -> SandboxSpec:
    """Returns the sandbox that every run starts from.

    It masks Looptower's own data, the files of hidden checks, and a local repository's objects. A hidden `check` still
    sees the paths that it names itself.
    """
    definition, folder = revision.definition, str(private.absolute())
    backend = here(definition).backend
    histories = visible_mirrors.provide_histories(definition, _checkout_beside(private))
    caps = ResourceCaps(definition.limits.memory, definition.limits.processes, definition.limits.disk)
    if not backend.confines:
        return SandboxSpec(folder, caps=caps)
    own = hidden_checks.named_by(definition, [check.script] if check and check.hidden else [])
    needed = hidden_checks.named_by(definition, hidden_checks.open_scripts(definition)) | own
    files, hidden_paths = _hidden_check_paths(revision)
    hidden_paths = {path for path in hidden_paths - needed if not any(map(path.is_relative_to, own))}
    shared = {path for path in needed if any(map(path.is_relative_to, hidden_paths))}
    masked = [*_private_places(), *files, *hidden_paths, *_repository_objects(definition, needed)]
    readable = [*(history.objects for history in histories), *shared]
    readable += [Path(path).expanduser() for path in definition.readable]
    return SandboxSpec(
        folder,
        caps=caps,
        backend=backend,
        masked=list(map(str, masked)),
        readable=list(map(str, readable)),
        network=network.for_run(revision),
    )


def _hidden_check_paths(revision: LoopRevision) -> tuple[set[str], set[Path]]:
    """The LOOP.md files to mask, and the paths that the hidden checks of any loop name."""
    loops = Loop.objects.filter(latest__source__icontains="hidden").select_related("latest")
    revisions = [revision, *(loop.revision for loop in loops if hidden_checks.checks_of(loop.revision.definition))]
    files = LoopRevision.objects.filter(loop__in={each.loop_id for each in revisions}).values_list("path", flat=True)
    return set(files) - {""}, {path for each in revisions for path in hidden_checks.paths_of(each.definition)}


def _private_places() -> list[str | Path]:
    return [settings.HOME, *_database_files(), *masked_paths.elsewhere()]


def _database_files() -> list[str]:
    database = settings.DATABASES["default"]
    if "sqlite" not in str(database["ENGINE"]):
        return []
    file = Path(str(database["NAME"])).resolve()
    return [f"{file}{suffix}" for suffix in ("", "-wal", "-shm", "-journal")]


def _checkout_beside(private: Path) -> Path:
    return private.with_name("checkout")


def _repository_objects(definition: Definition, named: set[Path]) -> list[Path]:
    """Returns the folders to mask that hold a local repository's objects, and with them its history after the base.

    They stay in view only if a command names the repository.
    """
    top = local_path(definition.repository)
    if top is None or not named.isdisjoint([top.resolve(), top.resolve() / ".git"]):
        return []
    is_bare = os.access(top / "HEAD", os.F_OK) and not os.access(top / ".git", os.F_OK)
    return [top / "objects"] if is_bare else [top / ".git/objects", top / ".git/modules"]


def _services(definition: Definition, private: Path, *, required: bool) -> Services | None:
    if not definition.services:
        return None
    env = definition.env | secrets.fill(definition.secrets) | visible_mirrors.base_variable(_checkout_beside(private))
    return Services(definition.services, definition.setup_timeout, env, required)


def _writable(harness: Harness) -> list[str]:
    home = Path(harness.env.get("HOME") or Path.home())
    return [str(home / folder.removeprefix("~/")) for folder in harness.writable]
