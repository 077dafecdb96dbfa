"""What changed in a goal's work since a person last judged it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from django.db.models import Q

from loops.git.mirror_lookups import Unavailable
from loops.models import Artifact, Delta, Escalation, Iteration
from loops.reporting.diffs import markdown, sources
from loops.reporting.diffs.lines import Line
from loops.reporting.diffs.sections import Diff, build_diff
from loops.reporting.diffs.texts import compare

MAX_ITERATIONS = 30


@dataclass(frozen=True)
class Since:
    # The answered item that showed the earlier work.
    item: Escalation
    earlier: Artifact
    has_base_moved: bool
    diff: Diff | None = None
    report_changes: list[Line] = field(default_factory=list)
    # Why the two cannot be compared, if they cannot; and the iterations whose own changes can be read instead.
    trouble: str = ""
    iterations: list[Iteration] = field(default_factory=list)


def find_changes_since(iteration: Iteration, protected: Mapping[str, str]) -> Since | None:
    """Compares the iteration's work with the last earlier work that was sent back or approved, if there is any."""
    artifact = iteration.artifact
    item = _last_judged(iteration) if artifact else None
    if artifact is None or item is None or item.artifact is None or item.iteration is None:
        return None
    earlier = item.artifact
    since = Since(item, earlier, earlier.base != artifact.base)
    if earlier.report_digest or artifact.report_digest:
        return _compare_reports(since, artifact)

    after = iteration.goal.iterations.filter(sequence__gt=item.iteration.sequence, sequence__lte=iteration.sequence)
    between = list(after.filter(redoes=None).exclude(artifact=None))
    try:
        source = _stored_patch(earlier, artifact, between) or sources.from_earlier(artifact, earlier)
    except Unavailable as error:
        return replace(since, trouble=str(error), iterations=between[-MAX_ITERATIONS:])
    return replace(since, diff=build_diff(source, protected))


def _last_judged(iteration: Iteration) -> Escalation | None:
    """Finds the last earlier inbox item whose answer judged the work.

    Other answers, such as a higher budget, are given without reading the work, so they do not count.
    """
    is_judgement = Q(kind=Escalation.Kind.APPROVAL) | Q(reason__in=Escalation.APPROVABLE)
    is_judgement |= Q(action=Escalation.Action.SEND_BACK)
    earlier = Escalation.objects.filter(
        is_judgement, goal=iteration.goal_id, iteration__sequence__lt=iteration.sequence
    )
    answered = earlier.exclude(action__in=["", Escalation.Action.STOP]).exclude(artifact=None)
    return answered.select_related("artifact", "iteration").order_by("version").last()


def _compare_reports(since: Since, artifact: Artifact) -> Since:
    old, new = markdown.report_for(since.earlier), markdown.report_for(artifact)
    if any(report and not report.is_intact for report in (old, new)):
        return replace(since, trouble="One of the two reports was altered after it was checked.")
    return replace(since, report_changes=list(compare(old.text if old else "", new.text if new else "")))


def _stored_patch(earlier: Artifact, artifact: Artifact, between: list[Iteration]) -> sources.Source | None:
    """The patch between the two if the database has it, as after a single iteration. It needs no mirror."""
    if earlier.base != artifact.base:
        return None
    if earlier.tree == artifact.tree:
        return sources.Source(artifact, b"", [])
    # An iteration's own patch leaves out what a procedure's conclusion changed.
    if earlier.concluded_from_id or artifact.concluded_from_id:
        return None
    if [each.artifact_id for each in between] != [artifact.pk]:
        return None
    delta = Delta.objects.filter(iteration=between[0]).first()
    return sources.from_delta(artifact, delta) if delta else None
