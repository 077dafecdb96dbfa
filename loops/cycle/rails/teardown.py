"""The last point: a goal has completed or stopped."""

from loops.cycle.rails import rail_points
from loops.engine.leases import Hold
from loops.models import Teardown
from receipts import events


def tear_down(hold: Hold[Teardown]) -> None:
    row = hold.row
    if iteration := row.goal.iterations.last():
        witness, ending = rail_points.UntilShutdown(hold.worker), {"state": row.state, "reason": row.reason}
        rail_points.apply("teardown", iteration, row.goal.loop.revision, hold.worker, witness, **ending)
    hold.advance("")


def give_up(hold: Hold[Teardown], detail: str) -> None:
    if iteration := hold.row.goal.iterations.last():
        events.record(iteration.id, "notice", text=f"The teardown rails could not run. {detail}")
    hold.advance("")
