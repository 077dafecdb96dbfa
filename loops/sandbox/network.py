"""Decides which hosts each kind of run may reach, and learns a project's hosts at a trusted base."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from harnesses.network.rules import Rules, Scope, scope_of
from harnesses.process.process_tree import inherited_environment
from harnesses.protocol.containment import Network, NetworkMode
from harnesses.sandbox import package_settings
from harnesses.text.hosts import LOCALHOST, Host, Pattern, is_address
from loops.definitions.schema import Definition
from loops.errors import UserError
from loops.installation import secrets
from loops.models import LoopHost, LoopRevision

# A loop learns no more hosts than this. A check that visits a new host in each run would add to them for ever.
MAX_LEARNED = 500


def mode_of(definition: Definition) -> NetworkMode:
    """Returns the mode that the loop's `network` key asks for. It holds only in a sandbox."""
    return definition.network if isinstance(definition.network, str) else "allowed_hosts"


def is_filtered(definition: Definition) -> bool:
    """Whether the loop's learned and allowed hosts decide what its runs reach."""
    return not overriding_setting(definition)


def overriding_setting(definition: Definition) -> str:
    """Returns the line of LOOP.md under which no list of hosts applies, or "" if there is none."""
    if definition.sandbox == "none":
        return "sandbox: none"
    return f"network: {definition.network}" if isinstance(definition.network, str) else ""


def named_by(definition: Definition) -> list[str]:
    """Returns the patterns that the loop's `network` key lists."""
    return [] if isinstance(definition.network, str) else list(definition.network)


def for_run(revision: LoopRevision, *, is_trusted: bool = False, as_of: datetime | None = None) -> Network:
    """Returns what a run of the loop may reach. `is_trusted` says that it runs only the operator's own code.

    With `as_of`, the hosts that were added after that time are left out.
    """
    definition = revision.definition
    if (mode := mode_of(definition)) != "allowed_hosts":
        return Network(mode)
    rows = [row for row in _stored(revision) if not as_of or row.changed_at <= as_of]
    kept, pruned = [row.host for row in rows if not row.pruned_by], [row.host for row in rows if row.pruned_by]
    mirrors = _package_hosts(definition) if kept or is_trusted else []
    # The operator's own package settings may name a host with a private address.
    private = [host for host in kept if is_among(host, mirrors)]
    if is_trusted:
        private += [each for each in mirrors if not any(is_among(host, [each]) for host in pruned)]
    return Network(
        mode,
        hosts=list(dict.fromkeys([*named_by(definition), *private])),
        public_hosts=[host for host in kept if host not in private],
        any_public_host=is_trusted,
        denied=pruned,
    )


def learn(revision: LoopRevision, reached: Sequence[str]) -> list[str]:
    """Stores the hosts that a trusted run reached, and returns the new ones. A loop that is not applied has none."""
    if not (reached and revision.loop_id):
        return []
    known, named = {row.host for row in _stored(revision)}, named_by(revision.definition)
    new = [host for host in reached if host not in known and not is_among(host, named)]
    new = new[: max(0, MAX_LEARNED - len(known))]
    LoopHost.objects.bulk_create([LoopHost(loop_id=revision.loop_id, host=host) for host in new], ignore_conflicts=True)
    return new


def allows_now(revision: LoopRevision) -> Callable[[str], bool]:
    """Returns a test of whether the loop's lists have a host, which may have been refused earlier."""
    definition = revision.definition
    if not is_filtered(definition):
        return lambda _: definition.sandbox == "none" or mode_of(definition) == "open"
    kept = {row.host for row in _stored(revision) if not row.pruned_by}
    return lambda host: host in kept or is_among(host, named_by(definition))


def private_among(refused: Iterable[str], network: Network) -> set[str]:
    """Returns the hosts that a run with this network was refused for their address, and not for their name."""
    rules = Rules(network)
    hosts = {text: host for text in refused if (host := _parsed(text))}
    return {text for text, host in hosts.items() if is_private(host.name) or rules.scope_for(host) is not None}


def is_private(name: str) -> bool:
    """Whether the name itself shows that the host is not public. Nothing is looked up."""
    return name.rpartition(".")[2] == LOCALHOST or (is_address(name) and scope_of(name) is not Scope.PUBLIC)


def is_among(text: str, patterns: Iterable[str]) -> bool:
    """Whether one of the patterns allows the host, which is written as the proxy records it."""
    hosts = [host for port in (80, 443) if (host := _parsed(text, port))]
    return any(Pattern.parse(pattern).matches(host) for pattern in patterns for host in hosts)


def _parsed(text: str, default_port: int = 443) -> Host | None:
    """Returns None for a host's name from which a secret was removed."""
    try:
        return Host.parse(text, default_port)
    except ValueError:
        return None


def _stored(revision: LoopRevision) -> list[LoopHost]:
    return list(LoopHost.objects.filter(loop=revision.loop_id)) if revision.loop_id else []


def _package_hosts(definition: Definition) -> list[str]:
    env = inherited_environment() | definition.env
    # A registry's address may be a secret. A command that needs a missing secret reports that itself.
    with suppress(UserError):
        env |= secrets.fill(definition.secrets)
    return package_settings.hosts(Path(env.get("HOME") or Path.home()), env)
