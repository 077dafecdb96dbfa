"""Turns the outcome of a rail's script into a verdict, wherever in the cycle the rail runs."""

from harnesses.launch.shell_command import Outcome
from harnesses.protocol.rail_entry import RailStatus

MAX_DETAIL = 2000
# A shell's codes for a program that is not executable, or not there.
CANNOT_RUN = (126, 127)


def effect(outcome: Outcome, on_block: str) -> str:
    """Returns what a block leads to: `on_block`, or `escalate` if the script cannot run, which no agent can repair."""
    return "escalate" if outcome.exit_code in CANNOT_RUN else on_block


def verdict(outcome: Outcome, *, may_block: bool) -> tuple[RailStatus, str]:
    """Returns `allowed`, `annotated` or `blocked`, and the annotation or the reason.

    Only exit code 0 allows. Without `may_block`, a failure becomes an annotation.
    """
    said = outcome.output.strip()[-MAX_DETAIL:]
    if outcome.exit_code == 0:
        return "annotated" if said else "allowed", said
    if outcome.past_cap:
        said = f"The rail's script gave no answer. {outcome.past_cap}"
    elif outcome.exit_code is None or outcome.exit_code in CANNOT_RUN:
        how = "timed out" if outcome.timed_out else "could not run"
        said = f"The rail's script {how}. {outcome.could_not_run or said}".strip()
    elif not (said and may_block):
        said = f"The rail's script exited with {outcome.exit_code}. {said}".strip()
    return "blocked" if may_block else "annotated", said
