"""Runs the `teardown` rails after a goal has completed or stopped."""

from loops.cycle.rails import rail_points
from loops.engine.leases import Lease
from loops.models import Teardown
from receipts import events


def tear_down(lease: Lease[Teardown]) -> None:
    row = lease.row
    if iteration := row.goal.iterations.last():
        observer = rail_points.UntilShutdown(lease.worker, iteration)
        ending = {"state": row.state, "reason": row.reason}
        rail_points.apply("teardown", iteration, row.goal.loop.revision, lease.worker, observer, **ending)
    lease.advance("")


def give_up(lease: Lease[Teardown], detail: str) -> None:
    if iteration := lease.row.goal.iterations.last():
        events.record(iteration.id, "notice", text=f"The teardown rails could not run. {detail}")
    lease.advance("")
