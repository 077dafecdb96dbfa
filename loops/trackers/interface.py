"""What every tracker looks like to the controller. Each method may raise a TrackerError."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from loops.trackers.errors import RateLimited


@dataclass(frozen=True)
class Blocker:
    id: str
    identifier: str
    state: str
    is_open: bool


@dataclass(frozen=True)
class Item:
    # GitHub's number, or Linear's UUID; and the name that people use, such as GH-12 or ENG-12.
    id: str
    identifier: str
    title: str
    description: str | None
    # From 1, the most urgent, to 4.
    priority: int | None
    state: str
    branch_name: str
    url: str
    # In lower case.
    labels: tuple[str, ...]
    blocked_by: tuple[Blocker, ...]
    # ISO times in UTC, which sort as text.
    created_at: str
    updated_at: str
    assignee_id: str | None
    # Where the tracker says that it is: `owner/name`, or a Linear project's `slugId`. Empty if in none.
    project: str
    # Its author is an owner, member or collaborator, or may write to the repository.
    is_trusted: bool

    @property
    def text(self) -> str:
        return f"{self.title}\n\n{self.description or ''}".strip()

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


class CredentialCache(Protocol):
    """What outlives a process, for one credential."""

    # The name of the secret that holds it.
    secret: str

    def wait(self) -> RateLimited | None:
        """The stored wait, while it lasts. Asked before every request."""

    def hold(self, until: datetime, detail: str) -> None:
        """Stores a wait for every user of the credential."""

    def before_write(self) -> None:
        """Returns once it is this write's turn. GitHub asks for a second between two."""

    def recall(self, url: str) -> tuple[str, Any] | None:
        """The ETag and the JSON value that were last remembered for the address."""

    def remember(self, url: str, etag: str, value: Any) -> None: ...

    def redact(self, text: str) -> str:
        """Applied to all text from the tracker, before it is remembered or returned."""


class Queue(Protocol):
    """One project of one tracker."""

    @property
    def spent(self) -> float:
        """The share of the credential's hourly quota that this object's requests have used."""

    def items(self, labels: Sequence[str], states: Sequence[str]) -> list[Item]:
        """All that the tracker gives for this filter, each once, in any order. It is whole, or it raises."""

    def read(self, ids: Sequence[str]) -> dict[str, Item]:
        """These items as they are now, whatever their labels, state or project. One that is gone is left out."""

    def find(self, typed: str) -> Item | None:
        """The item that a person means by a number, an identifier or its address."""

    def states(self) -> list[str]:
        """Those that an item of the project can be in."""

    def mark(self, item: Item, mark: str, instead_of: str = "") -> None:
        """Moves it to that Linear state, or gives it that GitHub label in place of the other. Safe to repeat."""

    def comment(self, item_id: str, token: str, body: str) -> str:
        """Adds a comment that `find_comment` finds by the token, a UUID. Returns its id."""

    def find_comment(self, item_id: str, token: str) -> str | None: ...

    def edit_comment(self, comment_id: str, token: str, body: str) -> bool:
        """False, with nothing done, if a person has deleted it."""

    def link(self, item_id: str, url: str, title: str) -> None:
        """Shows a pull request on the item, where its text does not do that already. Safe to repeat."""


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    # `open`, `merged` or `closed`.
    state: str
    head: str
    body: str


@dataclass(frozen=True)
class LineComment:
    path: str
    line: int | None
    body: str


@dataclass(frozen=True)
class Review:
    """A request for changes."""

    id: int
    author: str
    body: str
    comments: tuple[LineComment, ...]


class Requests(NamedTuple):
    by_writers: list[Review]
    # Those who asked too, but whose permission GitHub would not tell.
    unconfirmed: list[str]


@dataclass(frozen=True)
class WorkflowRun:
    """One run of a GitHub Actions workflow."""

    is_from_a_fork: bool
    # The event that started it, and the login of whoever caused that event.
    cause: str
    actor: str
    is_by_an_app: bool


@dataclass(frozen=True)
class JobLog:
    name: str
    # The name of the step that failed, and the end of what the job printed up to its last error. Either may be empty.
    step: str
    tail: str
