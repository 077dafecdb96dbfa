"""What a run consists of: its projects, their bases, each goal's moves and the faults. Only the seed decides it."""

import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import NamedTuple, TypeVar

Card = TypeVar("Card")

GOALS_PER_BASE = 4
BASES_PER_PROJECT = 5


class Move(StrEnum):
    """What a scripted agent does in one run. Each move starts from the base's files."""

    FIX = "fix"
    COMMENT = "comment"
    WRONG_FIX = "wrong-fix"
    REMOVE_CASE = "remove-case"
    # It fixes the bug, and adds a setting that breaks the program once setup has run again.
    BAD_SETTING = "bad-setting"


# A goal's agents make these moves in turn. The last one is right, and all before it are wrong.
ON_A_RED_BASE = [
    *[(Move.FIX,)] * 7,
    (Move.WRONG_FIX, Move.FIX),
    (Move.COMMENT, Move.FIX),
    *[(Move.REMOVE_CASE, Move.FIX)] * 2,
    (Move.BAD_SETTING, Move.FIX),
    (Move.WRONG_FIX, Move.BAD_SETTING, Move.FIX),
]
ON_A_GREEN_BASE = [*[(Move.COMMENT,)] * 6, (Move.WRONG_FIX, Move.COMMENT)]


class Kind(StrEnum):
    KILL_PROCESS = "kill-process"
    KILL_KEEPER = "kill-keeper"
    DOWNLOAD = "download"
    FULL_DISK = "full-disk"
    # The disk has some room left, but less than one check needs.
    TIGHT_DISK = "tight-disk"
    AGENT_LOG = "agent-log"
    MIRROR = "mirror"


class Place(StrEnum):
    """The script at whose start a fault strikes."""

    AGENT_SETUP = "the agent's setup"
    AGENT = "the agent"
    BASE_SETUP = "setup at the base"
    BASE_CHECK = "the check at the base"
    ARTIFACT_SETUP = "setup at the artifact"
    ARTIFACT_CHECK = "the check at the artifact"


class Fault(NamedTuple):
    kind: Kind
    place: Place
    # For a kill, how many runs in a row are killed. For a download, how many requests in a row get a 503.
    times: int = 1


# Each base gets one entry from each of these two lists, so it has at most one burst of 503s for each place.
KILLS_AND_MIRRORS: list[tuple[Fault, ...]] = [
    *(
        (Fault(kind, place, times),)
        for kind in (Kind.KILL_PROCESS, Kind.KILL_KEEPER)
        for place in (Place.BASE_CHECK, Place.ARTIFACT_CHECK)
        for times in (1, 2)
    ),
    # This is more than a step's attempts, so a person must answer.
    (Fault(Kind.KILL_PROCESS, Place.ARTIFACT_CHECK, 6),),
    (Fault(Kind.KILL_PROCESS, Place.ARTIFACT_SETUP),),
    *((Fault(Kind.MIRROR, place),) for place in (Place.AGENT, Place.BASE_CHECK, Place.ARTIFACT_CHECK)),
]
DOWNLOADS_AND_DISKS: list[tuple[Fault, ...]] = [
    *((Fault(Kind.DOWNLOAD, Place.BASE_SETUP, times),) for times in (1, 2, 4)),
    *((Fault(Kind.DOWNLOAD, Place.ARTIFACT_SETUP, times),) for times in (1, 2, 4)),
    *((Fault(Kind.DOWNLOAD, Place.BASE_SETUP, n), Fault(Kind.DOWNLOAD, Place.ARTIFACT_SETUP, n)) for n in (1, 2)),
    (Fault(Kind.DOWNLOAD, Place.AGENT_SETUP, 2),),
    *((Fault(Kind.FULL_DISK, place),) for place in (Place.AGENT, Place.BASE_CHECK, Place.ARTIFACT_CHECK)),
    (Fault(Kind.TIGHT_DISK, Place.ARTIFACT_CHECK),),
    (Fault(Kind.AGENT_LOG, Place.AGENT),),
    # Some bases get neither.
    *[()] * 4,
]


@dataclass(frozen=True)
class Project:
    """One repository, and the loop of the same name."""

    name: str
    has_junit: bool
    has_flaky_test: bool


@dataclass(frozen=True)
class Base:
    name: str
    project: Project
    is_red: bool
    faults: tuple[Fault, ...] = ()


@dataclass(frozen=True)
class Goal:
    # Of the form goal-N. It is the goal's text, by which the scripted agent knows it.
    name: str
    base: Base
    moves: tuple[Move, ...]

    def is_wrong(self, move: Move) -> bool:
        return move != self.moves[-1]


def make(seed: int, count: int, without: Collection[str] = ()) -> list[Goal]:
    """The goals in the order of their dispatch. `without` names kinds of fault to leave out, or `flaky`."""
    chance = random.Random(seed)
    projects = [
        Project(
            f"project-{number}", has_junit=number % 2 == 0, has_flaky_test=number % 4 > 1 and "flaky" not in without
        )
        for number in range(max(4, count // (GOALS_PER_BASE * BASES_PER_PROJECT)))
    ]
    colours = _deal(chance, [True, True, True, False, False])
    kills, downloads = _deal(chance, KILLS_AND_MIRRORS), _deal(chance, DOWNLOADS_AND_DISKS)
    moves = {True: _deal(chance, ON_A_RED_BASE), False: _deal(chance, ON_A_GREEN_BASE)}
    goals: list[Goal] = []
    for number, project in enumerate(_deal(chance, projects)):
        if len(goals) >= count:
            break
        faults = tuple(fault for fault in (*next(kills), *next(downloads)) if fault.kind not in without)
        base = Base(f"base-{number}", project, next(colours), faults)
        for each in islice(moves[base.is_red], GOALS_PER_BASE):
            goals.append(Goal(f"goal-{len(goals)}", base, each))
    return goals[:count]


def _deal(chance: random.Random, deck: Sequence[Card]) -> Iterator[Card]:
    """Yields the whole deck in a new order, again and again, so that a short run also gets a mix."""
    while True:
        yield from chance.sample(deck, len(deck))
