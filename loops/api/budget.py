from typing import Any

from ninja import Router

from loops import ledger
from loops.api.access import ADMIN, Body, Request
from loops.definitions.schema import Allowances

router = Router(tags=["budget"])


class BudgetIn(Body):
    day: dict[str, Any] | None = None
    month: dict[str, Any] | None = None


@router.get("/budget", response=Allowances)
def get_budget(request: Request) -> Allowances:
    return ledger.installation_allowances()


@router.put("/budget", response=Allowances, auth=ADMIN)
def put_budget(request: Request, body: BudgetIn) -> Allowances:
    """Replaces the limits over all loops. Each period takes `iterations`, `time`, `tokens` and `cost`."""
    return ledger.set_installation_allowances(body.model_dump())
