"""Runs a loop's procedure in a checkout, and records how far it has got."""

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
from loops.procedures.interface import AgentCheckout, Procedure, Progress, Stage, Task
from loops.sandbox.commands import Shell
from receipts.canonical import canonical, digest


@dataclass(frozen=True)
class ProcedureProgress:
    """A procedure's progress as an iteration keeps it."""

    name: str
    stages: list[Stage]
    conclusion: str
    # The commit that was assessed, and the instructions for an agent that continues from it.
    commit: str
    instructions: str
    tasks: list[Task] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    wants_checks: bool = False
    is_ready: bool = False
    # The commands pass as well, so the conclusion is next.
    may_conclude: bool = False
    is_concluded: bool = False

    @property
    def all_stages(self) -> list[Stage]:
        """The procedure's own stages, followed by the checks and the conclusion."""
        if self.is_concluded:
            checks, last = Stage("checks", "done"), Stage(self.conclusion, "done")
        elif self.may_conclude:
            checks, last = Stage("checks", "done"), Stage(self.conclusion, "current")
        else:
            checks, last = Stage("checks", "current" if self.is_ready else "waiting"), Stage(self.conclusion, "waiting")
        return [*self.stages, checks, last]

    @property
    def tasks_done(self) -> int:
        return sum(task.is_done for task in self.tasks)

    @property
    def fingerprint(self) -> str:
        """A digest that changes whenever a stage or a task advances, or the list of problems changes."""
        return digest(canonical([[each.state for each in self.stages], self.tasks_done, self.problems]))

    def stored(self) -> object:
        return PROGRESS_ADAPTER.dump_python(self, mode="json")


PROGRESS_ADAPTER = TypeAdapter(ProcedureProgress)


def progress_of(iteration: Iteration | None) -> ProcedureProgress | None:
    """Returns the procedure's progress that the iteration has stored, if any."""
    return PROGRESS_ADAPTER.validate_python(iteration.progress) if iteration and iteration.progress else None


def name_for(goal: Goal) -> str:
    """Returns the name under which the procedure keeps this goal's work, made from the goal's first words and its id.

    The name changes once the work is pushed or published, since a later revision then asks for a new piece of work.
    """
    first_text = goal.revisions.annotate(start=Left("text", 200)).values_list("start", flat=True).get(number=1)
    plain = (
        unicodedata.normalize("NFKD", first_text.strip().partition("\n")[0]).encode("ascii", "ignore").decode().lower()
    )
    words = re.findall("[a-z0-9]+", re.sub("^[^a-z]+", "", plain))[:6] or ["change"]
    after = [goal.sent_out.commit[:4]] if goal.sent_out else []
    return "-".join(["-".join(words)[:48].rstrip("-"), goal.id[:6], *after])


@contextmanager
def agent_checkout(
    shell: Shell, mirror: Mirror, work: CommitBundle, parent: str
) -> Iterator[tuple[AgentCheckout, list[str]]]:
    """Yields the procedure's view of the shell's checkout, and the paths in which the work differs from `parent`."""
    with scratch_store(mirror, work) as store:
        changed = split_records(store.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", parent, work.commit))
        yield AgentCheckout(shell.checkout, shell.program, lambda path: read_files(store, parent, [path])[0]), changed


def assess(
    procedure: Procedure, shell: Shell, mirror: Mirror, goal: Goal, artifact: Artifact | None
) -> ProcedureProgress:
    """Returns the procedure's progress. The shell's checkout must hold the artifact or, if there is none, the base."""
    is_new = artifact is not None and artifact != goal.sent_out
    work = artifact.work if artifact else CommitBundle(goal.base, goal.base)
    parent = artifact.parent if artifact and is_new else work.commit
    with agent_checkout(shell, mirror, work, parent) as (checkout, changed):
        name = name_for(goal)
        procedure.begin(checkout, name)
        if known := _stored_progress(goal, work.commit, name):
            return known
        return _to_record(procedure, procedure.assess(checkout, name, changed), work)


def _stored_progress(goal: Goal, commit: str, name: str) -> ProcedureProgress | None:
    """Returns the progress that is stored for this commit, so that the procedure's program assesses it only once."""
    last = progress_of(
        goal.iterations.filter(progress__commit=commit, progress__name=name).only("goal", "progress").last()
    )
    return last and replace(last, may_conclude=False, is_concluded=False)


def _to_record(procedure: Procedure, progress: Progress, work: CommitBundle) -> ProcedureProgress:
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
