"""The parts of a `SandboxSpec` that say which hosts a run may reach, and how much of the machine it may use."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

NetworkMode = Literal["allowed_hosts", "open", "none"]
# In a program's arguments and variables, this stands for the address at which the run's proxy serves a `HeldKey`.
MODEL_ENDPOINT = "http://model.looptower.invalid"


@dataclass(frozen=True)
class HeldKey:
    """A model's API key that stays outside the sandbox. The proxy puts it in place of the placeholder."""

    key: str = field(repr=False)
    placeholder: str
    # The API's base URL. A request's path is added to it.
    url: str
    # A regular expression for the paths that the run may ask for.
    paths: str


@dataclass(frozen=True)
class Network:
    """The hosts that a run may reach. Each list holds patterns, as `text.hosts.Pattern` reads them."""

    # With `open`, the run shares the host's network. The other two modes differ only in what a receipt says.
    mode: NetworkMode = "open"
    # The hosts that the operator or their settings name. They may have private addresses.
    hosts: list[str] = field(default_factory=list)
    # These are allowed only at public addresses.
    public_hosts: list[str] = field(default_factory=list)
    # If true, any host with a public address is allowed too, unless it is in `denied`.
    any_public_host: bool = False
    denied: list[str] = field(default_factory=list)
    held_key: HeldKey | None = None

    @classmethod
    def load(cls, fields: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {"held_key": fields["held_key"] and HeldKey(**fields["held_key"])}
        return cls(**fields | parts)


@dataclass(frozen=True)
class ResourceCaps:
    """What a run's processes may use together, in bytes and in number. None takes a default from the machine."""

    memory: int | None = None
    processes: int | None = None
    disk: int | None = None
