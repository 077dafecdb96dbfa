"""A queue's scope, judged here on the item's own fields, whatever filter the tracker was asked for."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from loops.definitions.triggers import Trigger as Spec
from loops.text import clip, listed
from loops.trackers.interface import Item


class Place(NamedTuple):
    project: str
    state: str
    labels: tuple[str, ...]


class Outside(NamedTuple):
    """`why` goes on from the item's name."""

    code: str
    why: str


GONE = Outside("gone", "was deleted, archived or moved away")


def issue_of(spec: Spec, item_id: str) -> str:
    return hashlib.sha256(f"{spec.source} {item_id}".encode()).hexdigest()


def place_of(item: Item) -> Place:
    return Place(item.project, item.state, item.labels)


def same(a: str, b: str) -> bool:
    return a.strip().casefold() == b.strip().casefold()


def among(name: str, names: Iterable[str]) -> bool:
    return any(same(name, each) for each in names)


def outside(spec: Spec, item: Item | Place | None, own_states: Iterable[str] = ()) -> Outside | None:
    """`own_states` are those that Looptower moves the item to, which do not take it out of scope."""
    if item is None:
        return GONE
    # In a Linear address, the project's name comes before its id.
    names = [spec.project, spec.project.rpartition("-")[2]] if spec.queue == "linear" else [spec.project]
    if not (item.project and among(item.project, names)):
        return Outside("project", f"is not in the project {spec.project}")
    states = [*spec.wanted_states, *(filter(None, own_states) if spec.queue == "linear" else ())]
    if not among(item.state, states):
        return Outside("state", f"is {clip(item.state, 80)}, not {' or '.join(spec.wanted_states)}")
    if lacking := [label for label in spec.labels if not among(label, item.labels)]:
        return Outside("label", f"lacks the label{'s' * (len(lacking) > 1)} {listed(lacking)}")
    return None


def rank(item: Item) -> tuple[int, str, int, str]:
    """The most urgent first, then the oldest."""
    return item.priority or 5, item.created_at, len(item.identifier), item.identifier
