"""The commits that an artifact is judged on: itself, and a copy without any changes to protected paths."""

from collections.abc import Iterable

from loops import procedures
from loops.checks.baseline import Baseline
from loops.checks.protected.classify import protected_changes
from loops.checks.results import ProtectedChange
from loops.cycle.verify.check_runner import CheckTarget
from loops.definitions.schema import Definition
from loops.git.commands import printable
from loops.git.commits import CommitBundle
from loops.git.compare import compared
from loops.git.mirror.mirror import Mirror
from loops.models import Artifact, CheckResult

Variant = CheckResult.Variant

MAX_CHANGES = 200


def of_base(mirror: Mirror, base: str) -> CheckTarget:
    return CheckTarget(Variant.BASE, CommitBundle(base, base), mirror.tree(base))


def of_artifact(
    mirror: Mirror, artifact: Artifact, definition: Definition, at_base: Iterable[Baseline]
) -> tuple[list[CheckTarget], list[ProtectedChange]]:
    """Returns the commits to run the checks on, and the changes to protected paths as a receipt lists them."""
    work, procedure = artifact.work, procedures.procedure_for(definition)
    if artifact.report_digest:
        return [CheckTarget(Variant.ARTIFACT, work, artifact.report_digest, report=artifact.report)], []
    cases = {test: case for baseline in at_base for test, case in (baseline.cases or {}).items()}
    with compared(mirror, work) as trees:
        changes = protected_changes(trees, definition, cases)
        changes = [each for each in changes if not (procedure and each.path.startswith(f"{procedure.folder}/"))]
        put_back = {change.path: change.instead for change in changes if change.put_back}
        targets = [CheckTarget(Variant.ARTIFACT, work, artifact.tree, strict=not put_back)]
        if put_back:
            targets.append(CheckTarget(Variant.PROTECTED, *trees.mix(put_back)))
    return targets, [
        {
            "path": printable(each.path),
            "change": each.change,
            "why": each.why,
            "flagged": each.is_flagged,
            "put_back": each.put_back,
        }
        for each in changes[:MAX_CHANGES]
    ]
