"""Works out where a result is published to, and binds an inbox item to that destination.

An item stores the destination that it shows. When the loop names another, the item's version rises, so that an answer
to what was shown before is refused. A publication stores what was approved, and the worker reads only that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from loops.definitions import servers
from loops.definitions.forges import Forge
from loops.definitions.schema import Definition
from loops.definitions.templates import render
from loops.engine import template_variables
from loops.errors import Invalid, UserError
from loops.git import remotes
from loops.models import Escalation, Firing, Goal, Iteration, Loop, Publication
from loops.notices.outgoing import receivers_under
from loops.reasons import Reason
from loops.text import listed
from loops.trackers import scope


@dataclass(frozen=True)
class Destination:
    """Where a result is published. Two destinations are equal if they reach the same place, even with another token."""

    # A value of the loop's `publish`. It is `none` wherever nothing leaves Looptower.
    mode: str
    # The repository's address, without credentials, and the branch that is pushed to.
    repository: str = ""
    branch: str = ""
    # The branch that a pull request is against, and the number of the one that is open already.
    base: str = ""
    pull_request: int | None = None
    # The forge that gets the pull request or the comment, and the name of the secret with its token.
    project: str = ""
    api_url: str = ""
    secret: str = field(default="", compare=False)
    # The repository whose address implied `api_url`, if the loop names none. See `servers.ImpliedApi`.
    implied_by: str = field(default="", compare=False)
    # The issue or pull request that gets the comment.
    issue: str = ""
    # The names of the secrets that hold the addresses which a report is sent to.
    receivers: tuple[str, ...] = ()
    # Why the loop's `branch` gives no name, if it gives none.
    fault: str = ""

    @property
    def forge(self) -> Forge | None:
        if not self.project:
            return None
        forge = Forge(secret=self.secret, project=self.project, api_url=self.api_url)
        forge.imply(servers.ImpliedApi(self.api_url, self.implied_by))
        return forge

    @property
    def phrase(self) -> str:
        """Describes the destination in words that can follow "goes", with names in backticks."""
        pushed = f"to the branch `{self.branch}` of `{self.repository}`"
        if self.fault:
            return f"to a branch of `{self.repository}` that has no name"
        if self.mode == "push":
            return f"directly {pushed}"
        if self.mode == "branch":
            return pushed
        if self.mode == "pull_request":
            pull = f"the pull request #{self.pull_request}" if self.pull_request else "a pull request"
            return f"{pushed}, with {pull} against `{self.base}`{self._on_forge(' in')}"
        if self.mode == "comment":
            return f"into a comment on `{self.issue}`{self._on_forge(' of')}" if self.issue else "into a comment"
        if self.mode == "notice":
            names = listed([f"`{name}`" for name in self.receivers], most=len(self.receivers))
            return f"as a notice to {names}" if names else "out as a notice"
        return "nowhere outside Looptower"

    def _on_forge(self, preposition: str) -> str:
        return f"{preposition} `{self.project}` at `{self.api_url}`" if self.project else ""

    def to_stored(self) -> dict[str, Any]:
        return dict(_STORED.dump_python(self, mode="json"))

    def to_public(self) -> dict[str, Any]:
        """Returns the destination as the API and an answer's receipt give it. Keys that do not apply are null."""
        return {
            "mode": self.mode,
            "repository": self.repository or None,
            "branch": self.branch or None,
            "base": self.base or None,
            "pull_request": self.pull_request,
            "forge": {"project": self.project, "api_url": self.api_url} if self.project else None,
            "issue": self.issue or None,
            "receivers": list(self.receivers),
        }


_STORED = TypeAdapter(Destination)


def load(stored: Mapping[str, Any] | None) -> Destination | None:
    return _STORED.validate_python(stored) if stored else None


def branch_for(definition: Definition, values: Mapping[str, Any]) -> str:
    """Returns the name of the branch that the loop makes for a result, or "" if the loop makes none."""
    if not definition.has_own_branch:
        return ""
    if branch := render(definition.branch, values).strip():
        return branch
    raise Invalid("The loop's `branch` gives an empty name.")


def issue_of_webhook(goal: Goal, forge: Forge) -> str:
    """The number of the forge's issue or pull request that the goal's webhook was about, or "" if there is none."""
    firing = Firing.objects.filter(goal=goal).first()
    payload = firing.payload if firing and isinstance(firing.payload, dict) else {}
    project, about = payload.get("repository"), payload.get("issue") or payload.get("pull_request")
    is_ours = isinstance(project, dict) and scope.same(str(project.get("full_name")), forge.project)
    if is_ours and isinstance(about, dict) and type(about.get("number")) is int:
        return str(about["number"])
    return ""


def current(goal: Goal, iteration: Iteration) -> Destination:
    """Returns where the loop's current revision sends the iteration's result.

    The current revision is used so that an edit of the loop can mend a bad branch name.
    """
    return _destination_under(goal.loop.revision.definition, goal, iteration)


def approved(publication: Publication) -> Destination:
    """Where a publication goes. Its branch is the one that was pushed to, which follows a renamed default branch."""
    destination = load(publication.destination)
    if destination is None:
        # An older row stored only its mode and branch. If its report has been sent, the loop's current receivers may
        # not be those who got it.
        if publication.mode == "notice" and publication.published_at:
            return Destination(publication.mode)
        goal = publication.artifact.goal
        destination = _with_mode(publication.mode, publication.branch, goal.loop.revision.definition, goal)
    return replace(destination, branch=publication.branch)


def forge_to_use(publication: Publication) -> Forge | None:
    """Returns the approved forge, with the loop's current token if the loop still names that forge."""
    approved_forge = approved(publication).forge
    now = publication.artifact.goal.loop.revision.definition.github
    if approved_forge and now and (now.api_url, now.project) == (approved_forge.api_url, approved_forge.project):
        return now
    return approved_forge


def bind_new(item: Escalation) -> None:
    """Gives an item that is about to be stored its destination, if one of its answers publishes."""
    if not item.can_publish or item.iteration is None:
        return
    destination, tried = current(item.goal, item.iteration), _failed_destination(item)
    item.destination = destination.to_stored()
    if tried and tried != destination:
        item.earlier_destination = tried.to_stored()


def rebind(item: Escalation) -> None:
    """Brings an open item's destination up to date, and raises its version if that is a change. Needs no lock."""
    if item.closed_at or not item.can_publish or item.iteration is None:
        return
    destination, shown = current(item.goal, item.iteration), load(item.destination)
    if destination == shown:
        return
    changed: dict[str, Any] = {"destination": destination.to_stored()}
    if earlier := shown or _shown_before_binding(item, destination):
        changed |= {"earlier_destination": earlier.to_stored(), "version": item.version + 1}
    # Another request may have answered or rebound the item since it was read.
    Escalation.objects.filter(pk=item.pk, closed_at=None, version=item.version).update(**changed)
    item.refresh_from_db(fields=["version", "destination", "earlier_destination"])


def rebind_loop(loop: Loop) -> None:
    """Rebinds the loop's open items. Call it in the transaction that stores a new revision."""
    for item in Escalation.objects.filter(goal__loop=loop, closed_at=None).select_related("goal", "iteration"):
        item.goal.loop = loop
        rebind(item)


def describe_change(item: Escalation) -> str:
    """Says how the item's destination has changed, or returns "" if it has not."""
    earlier, now = load(item.earlier_destination), load(item.destination)
    if earlier is None or now is None:
        return ""
    return f"The destination has changed. The work was to go {earlier.phrase}. It now goes {now.phrase}."


def _failed_destination(item: Escalation) -> Destination | None:
    """The destination of the failed publication that the item offers to repeat."""
    if not item.can_publish_again:
        return None
    publication = Publication.objects.filter(artifact=item.artifact_id).first()
    return approved(publication) if publication else None


def _shown_before_binding(item: Escalation, destination: Destination) -> Destination | None:
    """Returns another destination that the item may have shown, if it was opened before items stored theirs."""
    assert item.iteration is not None
    loop = item.goal.loop
    at_opening = loop.revisions.filter(created_at__lte=item.opened_at).order_by("-number").first()
    revisions = loop.revisions.filter(number__gte=at_opening.number if at_opening else 1).order_by("number")
    shown = [
        _failed_destination(item),
        *(_destination_under(each.definition, item.goal, item.iteration) for each in revisions),
    ]
    return next((each for each in shown if each and each != destination), None)


def _destination_under(definition: Definition, goal: Goal, iteration: Iteration) -> Destination:
    """Returns where that definition sends the result. The mode is `none` if its `publish` does not fit the result."""
    mode, is_report = definition.publish, bool(iteration.artifact and iteration.artifact.report_digest)
    fits = mode == "comment" or (mode == "notice") == is_report
    if not fits or iteration.reason == Reason.NOTHING_TO_DO or (mode == "notice" and not _receivers(definition)):
        return Destination("none")
    if mode == "push":
        return _with_mode(mode, goal.base_ref.removeprefix(remotes.HEADS), definition, goal)
    if mode == "pull_request" and (pull := goal.open_pull_request):
        return _with_mode(mode, pull.branch, definition, goal)
    try:
        return _with_mode(mode, branch_for(definition, template_variables.for_iteration(iteration)), definition, goal)
    except UserError as problem:
        return replace(_with_mode(mode, "", definition, goal), fault=str(problem))


def _with_mode(mode: str, branch: str, definition: Definition, goal: Goal) -> Destination:
    """Completes a mode and a branch with the repository, forge, issue or receivers that the mode needs."""
    forge = definition.github
    if mode == "none":
        return Destination(mode)
    if mode == "notice":
        return Destination(mode, receivers=_receivers(definition))
    if mode == "comment" and goal.issue:
        return Destination(mode, issue=str(goal.ticket))
    if mode == "comment":
        number = issue_of_webhook(goal, forge) if forge else ""
        return _with_forge(forge, Destination(mode, issue=f"#{number}")) if number else Destination(mode)
    pushed = Destination(mode, remotes.shown(goal.repository), branch)
    if mode != "pull_request":
        return pushed
    pushed = replace(pushed, base=goal.base_ref.removeprefix(remotes.HEADS))
    if pull := goal.open_pull_request:
        return _with_forge(pull.forge, replace(pushed, pull_request=pull.number))
    return _with_forge(forge, pushed)


def _with_forge(forge: Forge | None, destination: Destination) -> Destination:
    if forge is None:
        return destination
    return replace(
        destination,
        project=forge.project,
        api_url=forge.api_url,
        secret=forge.secret,
        implied_by=forge.implied.repository,
    )


def _receivers(definition: Definition) -> tuple[str, ...]:
    return tuple(sorted(set(receivers_under(definition))))
