"""Records that a person has reviewed a result that an autonomous loop accepted unaided."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import QuerySet

from loops.installation import audit_log
from loops.models import Publication


def unreviewed() -> QuerySet[Publication]:
    """The results that were accepted unaided and that nobody has reviewed."""
    return Publication.objects.exclude(published_at=None).filter(unaided=True, reviewed_by="")


@transaction.atomic
def mark_reviewed(publication_ids: Collection[int], *, by: str) -> int:
    """Records that a person has looked at these unaided results. Returns how many were still unreviewed."""
    marked = 0
    for pk, goal_id in unreviewed().filter(pk__in=publication_ids).values_list("pk", "artifact__goal"):
        if unreviewed().filter(pk=pk).update(reviewed_by=by):
            audit_log.record(by, audit_log.Area.GOAL, goal_id, "Reviewed its unaided result.")
            marked += 1
    return marked
