"""What uses each harness and each secret."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from django.conf import settings
from django.urls import reverse

from harnesses.models import Harness
from loops.definitions.schema import Definition
from loops.models import Loop
from loops.text import listed


@dataclass(frozen=True)
class Use:
    """A loop, a harness or a setting that names a harness or a secret."""

    kind: Literal["loop", "harness", "setting"]
    name: str
    # What the dependent uses the harness or secret for, such as "as its fallback" or "for the variable API_KEY".
    purposes: tuple[str, ...]
    is_archived: bool = False

    def __str__(self) -> str:
        return f"the {'archived ' if self.is_archived else ''}{self.kind} {self.name}"

    @property
    def purpose(self) -> str:
        return listed(list(self.purposes))

    @property
    def path(self) -> str:
        return "" if self.kind == "setting" else reverse(self.kind, args=[self.name])


def uses_of_harness(name: str) -> list[Use]:
    uses = []
    for loop in Loop.objects.filter(latest__source__contains=name).select_related("latest"):
        definition = loop.revision.definition
        purposes = [f"to review for the check {check.name}" for check in definition.checks if check.reviewer == name]
        if definition.fallback == name:
            purposes.insert(0, "as its fallback")
        if definition.harness == name:
            purposes.insert(0, "as its agent")
        if purposes:
            uses.append(Use("loop", loop.name, tuple(purposes), loop.archived_at is not None))
    return uses


def uses_by_secret() -> dict[str, list[Use]]:
    """The uses of every secret that anything names, whether it is stored or not."""
    uses: dict[str, list[Use]] = defaultdict(list)
    for harness in Harness.objects.all():
        for name, purposes in _grouped(_secrets_of_harness(harness)).items():
            uses[name].append(Use("harness", harness.name, purposes))
    for loop in Loop.objects.select_related("latest"):
        for name, purposes in _grouped(_secrets_of_loop(loop.revision.definition)).items():
            uses[name].append(Use("loop", loop.name, purposes, loop.archived_at is not None))
    for name in dict.fromkeys(settings.NOTIFY):
        uses[name].append(Use("setting", "LOOPTOWER_NOTIFY", ("to send notices",)))
    return dict(uses)


def uses_of_secret(name: str) -> list[Use]:
    return uses_by_secret().get(name, [])


def _secrets_of_harness(harness: Harness) -> Iterator[tuple[str, str]]:
    for variable, name in harness.secrets.items():
        yield name, f"for the variable {variable}"
    if harness.secret:
        yield harness.secret, "as its server's token"


def _secrets_of_loop(definition: Definition) -> Iterator[tuple[str, str]]:
    for variable, name in definition.secrets.items():
        yield name, f"for the variable {variable}"
    for server_name, server in definition.mcp_servers.items():
        for name in server.secrets.values():
            yield name, f"for the MCP server {server_name}"
    for trigger in definition.triggers:
        if trigger.secret:
            yield trigger.secret, f"for the {trigger.kind} {trigger.name}"
    if definition.forge:
        yield definition.forge.secret, "as its forge's token"
    for name in definition.notify:
        yield name, "to send notices"


def _grouped(pairs: Iterator[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    purposes: dict[str, list[str]] = defaultdict(list)
    for name, purpose in dict.fromkeys(pairs):
        purposes[name].append(purpose)
    return {name: tuple(each) for name, each in purposes.items()}
