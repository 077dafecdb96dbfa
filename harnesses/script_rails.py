"""What a script rail's ending means, at any point."""

from harnesses.commands import Outcome

MAX_DETAIL = 2000


def verdict(outcome: Outcome, *, may_block: bool) -> tuple[str, str]:
    """`allowed`, `annotated` or `blocked`, and the annotation or the reason. Only exit code 0 allows."""
    said = outcome.output.strip()[-MAX_DETAIL:]
    if outcome.exit_code == 0:
        return "annotated" if said else "allowed", said
    if outcome.exit_code is None:
        how = "timed out" if outcome.timed_out else "could not run"
        said = f"The rail's script {how}. {outcome.could_not_run or said}".strip()
    return "blocked" if may_block else "annotated", said or f"The rail's script exited with {outcome.exit_code}."
