"""The record of who changed what."""

from loops.models import Change
from loops.text import clip

Area = Change.Area

# No user can have a name with a space.
TRACKER = "the tracker"
LOOPTOWER = "Looptower"


def record(by: str, area: Change.Area, subject: str, text: str) -> None:
    """Call it in the transaction that makes the change."""
    Change.objects.create(by=by, area=area, subject=subject, text=clip(text, 2500))
