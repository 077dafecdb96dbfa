"""Shows changes: those of a git patch, and those between two texts."""

from loops.reporting.diffs.lines import Line
from loops.reporting.diffs.texts import compare

__all__ = ["Line", "compare"]
