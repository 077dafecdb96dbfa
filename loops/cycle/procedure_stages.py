"""Drives a loop's procedure in a checkout, and keeps where it stands."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from django.db.models.functions import Left
from pydantic import TypeAdapter

from loops.git.commands import split_records
from loops.git.commits import CommitBundle
from loops.git.compare import scratch_store
from loops.git.mirror.mirror import Mirror
from loops.git.read_files import read_files
from loops.installation import secrets
from loops.models import Artifact, Goal, Iteration
from loops.procedures.interface import Place, Procedure, Progress, Stage, Task
from loops.sandbox.commands import Shell
from receipts.canonical import canonical, digest


@dataclass(frozen=True)
class ProcedureProgress:
    """A procedure's progress as an iteration keeps it."""

    name: str
    stages: list[Stage]
    conclusion: str
    # What was judged, and what an agent who goes on from there is to do.
    commit: str
    instructions: str
    tasks: list[Task] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    wants_checks: bool = False
    is_ready: bool = False
    # The commands pass as well, so the conclusion is next; and that has been done.
    may_conclude: bool = False
    is_concluded: bool = False

    @property
    def all_stages(self) -> list[Stage]:
        has_passed = self.may_conclude or self.is_concluded
        checks = Stage("checks", "done" if has_passed else "current" if self.is_ready else "waiting")
        last = Stage(self.conclusion, "done" if self.is_concluded else "current" if has_passed else "waiting")
        return [*self.stages, checks, last]

    @property
    def tasks_done(self) -> int:
        return sum(task.is_done for task in self.tasks)

    @property
    def fingerprint(self) -> str:
        """Another for each step forward."""
        return digest(canonical([[each.state for each in self.stages], self.tasks_done, self.problems]))

    def stored(self) -> object:
        return STANDING.dump_python(self, mode="json")


STANDING = TypeAdapter(ProcedureProgress)


def standing_of(iteration: Iteration | None) -> ProcedureProgress | None:
    return STANDING.validate_python(iteration.progress) if iteration and iteration.progress else None


def name_for(goal: Goal) -> str:
    """It lasts until the work is published. What a later revision asks for is a new piece of work."""
    wish = goal.revisions.annotate(start=Left("text", 200)).values_list("start", flat=True).get(number=1)
    plain = unicodedata.normalize("NFKD", wish.strip().partition("\n")[0]).encode("ascii", "ignore").decode().lower()
    words = re.findall("[a-z0-9]+", re.sub("^[^a-z]+", "", plain))[:6] or ["change"]
    after = [goal.sent_out.commit[:4]] if goal.sent_out else []
    return "-".join(["-".join(words)[:48].rstrip("-"), goal.id[:6], *after])


@contextmanager
def place_of(shell: Shell, mirror: Mirror, work: CommitBundle, parent: str) -> Iterator[tuple[Place, list[str]]]:
    """For a shell in a checkout of the work: the place, and the paths that differ from the parent."""
    with scratch_store(mirror, work) as store:
        changed = split_records(store.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", parent, work.commit))
        yield Place(shell.checkout, shell.program, lambda path: read_files(store, parent, [path])[0]), changed


def assess(
    procedure: Procedure, shell: Shell, mirror: Mirror, goal: Goal, artifact: Artifact | None
) -> ProcedureProgress:
    """In a checkout that holds the artifact, or else what the goal's next one goes on top of."""
    is_new = artifact is not None and artifact != goal.sent_out
    work = artifact.work if artifact else CommitBundle(goal.base, goal.base)
    with place_of(shell, mirror, work, artifact.parent if artifact and is_new else work.commit) as (place, changed):
        procedure.begin(place, name := name_for(goal))
        return _known(goal, work.commit, name) or _as_standing(procedure, procedure.assess(place, name, changed), work)


def _known(goal: Goal, commit: str, name: str) -> ProcedureProgress | None:
    """The same files stand at the same point, so the procedure's program is asked once."""
    last = standing_of(
        goal.iterations.filter(progress__commit=commit, progress__name=name).only("goal", "progress").last()
    )
    return last and replace(last, may_conclude=False, is_concluded=False)


def _as_standing(procedure: Procedure, progress: Progress, work: CommitBundle) -> ProcedureProgress:
    redact = secrets.redactor()
    return ProcedureProgress(
        progress.name,
        progress.stages,
        procedure.conclusion,
        work.commit,
        redact(progress.instructions),
        [replace(task, text=redact(task.text)) for task in progress.tasks],
        [*map(redact, progress.problems)],
        wants_checks=progress.wants_checks or progress.is_ready,
        is_ready=progress.is_ready,
    )
