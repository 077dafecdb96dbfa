"""What a goal's pages say about its containment: the hosts that it was refused, and work that had no sandbox."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from django.db.models import Exists, OuterRef, Q, QuerySet

from harnesses.protocol.job import NO_SANDBOX
from harnesses.text.hosts import Pattern
from loops.engine import refused_hosts
from loops.models import Escalation, Execution, Goal, Iteration, RefusedHost
from loops.sandbox import network

# `refused`: an admin can allow it. `pruned`: an admin can restore it. `needs_network`: only LOOP.md can allow it.
# `allowed`: it has been allowed since.
HostStatus = Literal["refused", "pruned", "needs_network", "allowed"]

# An agent can ask for any number of hosts, so only this many of the latest refusals are read.
MAX_REFUSALS = 500


@dataclass(frozen=True)
class Refusal:
    host: str
    # A phrase for each kind of run that asked for the host.
    asked_by: list[str]
    status: HostStatus


def refusals(goal: Goal, until: Iteration | None = None) -> list[Refusal]:
    """Returns each host that the goal was refused, up to that iteration.

    Those that are still refused come first. Among them, a command's come before those that only an agent asked for.
    """
    stored = RefusedHost.objects.filter(iteration__goal=goal)
    rows = list((stored.filter(iteration__sequence__lte=until.sequence) if until else stored).reverse()[:MAX_REFUSALS])
    if not rows:
        return []
    revision = goal.loop.revision
    allowed = set(refused_hosts.allowed_since(rows, revision))
    pruned = set(goal.loop.hosts.exclude(pruned_by="").values_list("host", flat=True))
    by_host: defaultdict[str, list[RefusedHost]] = defaultdict(list)
    for row in rows:
        by_host[row.host].append(row)

    def status(latest: RefusedHost) -> HostStatus:
        if latest in allowed:
            return "allowed"
        if network.is_filtered(revision.definition) and latest.host in pruned:
            return "pruned"
        can_allow = network.is_filtered(revision.definition) and not latest.is_private and _is_a_host(latest.host)
        return "refused" if can_allow else "needs_network"

    def rank(same: list[RefusedHost]) -> tuple[bool, bool]:
        return same[0] in allowed, all(row.source == RefusedHost.Source.AGENT for row in same)

    return [
        Refusal(same[0].host, [*dict.fromkeys(row.asked_by for row in reversed(same))], status(same[0]))
        for same in sorted(by_host.values(), key=rank)
    ]


def with_sandbox_use(items: QuerySet[Escalation]) -> QuerySet[Escalation]:
    """Gives each item `has_no_sandbox`, which is true if its loop has none, or if an agent of its goal had none."""
    started = Execution.objects.filter(iteration__goal=OuterRef("goal"), started_at__isnull=False)
    # An agent on a server is outside Looptower's sandbox in every loop.
    ran_bare = Exists(started.filter(sandbox=NO_SANDBOX).exclude(harness__kind="uhp"))
    is_bare = Q(goal__loop__latest__parsed__sandbox="none") | Q(iteration__loop_revision__parsed__sandbox="none")
    in_a_bare_loop = Exists(Escalation.objects.filter(is_bare, pk=OuterRef("pk")))
    return items.annotate(has_no_sandbox=in_a_bare_loop | ran_bare)  # type: ignore[no-redef]


def _is_a_host(text: str) -> bool:
    """False for a name from which a secret was removed."""
    try:
        Pattern.parse(text)
    except ValueError:
        return False
    return True
