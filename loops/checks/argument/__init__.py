"""Turns an iteration's receipt into the argument for its work, which pages, trackers, the terminal and briefs share.

It says what shows that the goal was met, who wrote that evidence, what nothing tested, and where to look first.
"""

from loops.checks.argument.build import argue, argue_without_hidden
from loops.checks.argument.points import Argument, Citation, Point

__all__ = ["Argument", "Citation", "Point", "argue", "argue_without_hidden"]
