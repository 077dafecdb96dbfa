"""The record of who changed what."""

from loops.models import Change
from loops.text import clip

Area = Change.Area

# Names for changes that no person made. No user's name can have a space, so none can be taken for the tracker.
TRACKER = "the tracker"
LOOPTOWER = "Looptower"


def record(by: str, area: Change.Area, subject: str, text: str) -> None:
    """Adds an entry to the audit log. Call it in the transaction that makes the change."""
    Change.objects.create(by=by, area=area, subject=subject, text=clip(text, 2500))
