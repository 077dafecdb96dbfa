"""The table of trackers. A new tracker is added to `TRACKERS`."""

from loops.trackers.github.tracker import GitHub
from loops.trackers.linear.tracker import Linear
from loops.trackers.tracker import ForgeTracker, Tracker

# The forge that a loop's `forge` section means. That section has no key to choose another.
FORGE: ForgeTracker = GitHub()
# Each tracker, by the value of a trigger's `queue` key.
TRACKERS: dict[str, Tracker] = {tracker.name: tracker for tracker in (FORGE, Linear())}
