"""What a change to a LOOP.md key affects: the loop's autonomy, stored check results, or checkouts."""

from enum import IntEnum

from pydantic import BaseModel


class Affects(IntEnum):
    """How far a change to a key reaches. Each level includes the levels before it.

    Put one in the `Annotated` type of a field of `Definition`. A field without one affects SETUP, and so everything.
    """

    NOTHING = 0
    # The key decides what is checked, what can be reached or who does the work. A change demotes an autonomous loop.
    TRUST = 1
    # The key can change the result of any check, so no earlier result stands in for a new one.
    RESULTS = 2
    # The key can change what `setup` leaves behind, so checkouts are made anew, for the agent and for the checks.
    SETUP = 3


def keys_affecting(least: Affects, definition: BaseModel) -> set[str]:
    """Returns the definition's top-level keys that affect this level or a higher one."""
    return {
        key
        for key, field in type(definition).model_fields.items()
        if next((each for each in field.metadata if isinstance(each, Affects)), Affects.SETUP) >= least
    }
