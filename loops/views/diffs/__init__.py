"""Shows changes: those of a git patch, and those between two texts."""

from loops.views.diffs.lines import Line
from loops.views.diffs.texts import compare

__all__ = ["Line", "compare"]
