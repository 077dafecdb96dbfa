"""The record of what one rail found. The runner and the controller both make such records."""

from typing import Literal, NotRequired

# Pydantic, which describes this type in the API's document, refuses `typing.TypedDict` before Python 3.12.
from typing_extensions import TypedDict

RailStatus = Literal["allowed", "allowed_once", "annotated", "blocked"]


class RailEntry(TypedDict):
    """What one rail found at the point `at`. `on_block` is `repair` or `escalate`."""

    name: str
    at: str
    status: RailStatus
    on_block: str
    detail: str
    # Present, and true, only for Looptower's own rails.
    built_in: NotRequired[bool]
    # The tool call that the rail judged.
    call: NotRequired[str]
    # Identifies a blocked call that a person may allow once.
    identity: NotRequired[str]
