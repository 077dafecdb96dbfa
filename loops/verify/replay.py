"""Runs a receipt's commands again, on its commit and under its revision of the loop."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings

from loops import iterations
from loops.errors import NotFound, Refused
from loops.models import Iteration
from loops.shell import Witness
from loops.verify import passes, summaries
from loops.verify.running import Bench
from receipts import chain
from receipts.canonical import digest
from receipts.models import Receipt


@dataclass(frozen=True)
class Replayed:
    name: str
    recorded: str
    # Empty for a reviewer, which is not asked again.
    now: str
    detail: str = ""

    @property
    def differs(self) -> bool:
        statuses = {self.recorded, self.now}
        # A flaky check has given both answers.
        return bool(self.now) and len(statuses) > 1 and ("flaky" not in statuses or "error" in statuses)


def replay(receipt_id: str) -> list[Replayed]:
    """Stores nothing, and starts no agent."""
    receipt = _find(receipt_id)
    body, iteration = receipt.body, Iteration.objects.get(pk=receipt.subject)
    if not any(check["status"] != "not_run" and "command" in check for check in body["checks"]):
        raise Refused("No command ran for this receipt, so there is nothing to run again.")
    artifact, definition = iteration.artifact, iteration.definition
    if (artifact and artifact.identity) != body["artifact"] or (
        artifact and artifact.report_digest not in ("", digest(artifact.report))
    ):
        raise Refused("The stored artifact is not the one that this receipt names.")
    mirror = iterations.pin_base(iteration.goal)
    with (
        tempfile.TemporaryDirectory(dir=settings.HOME, prefix="replay-") as scratch,
        Bench(iteration.loop_revision, mirror, Path(scratch, "run"), Witness(), is_replay=True) as bench,
    ):
        results = bench.run(passes.of_base(mirror, body["base"]), {})
        at_base = {result.name: result for result in results}
        for target in passes.of_artifact(mirror, artifact, definition, at_base.values())[0] if artifact else []:
            results += bench.run(target, at_base)
    allowed = definition.allow_protected_changes
    now = {check.name: summaries.summarise(check, results, allow_protected=allowed) for check in definition.commands}
    return [
        Replayed(name, check["status"], now[name]["status"], now[name]["detail"])
        if (name := check["name"]) in now
        else Replayed(name, check["status"], "")
        for check in body["checks"]
    ]


def _find(receipt_id: str) -> Receipt:
    receipt = Receipt.objects.filter(pk=receipt_id).first()
    if receipt is None:
        raise NotFound(f"There is no receipt {receipt_id!r}.")
    if fault := chain.fault(receipt):
        raise Refused(f"This receipt does not verify. {fault}")
    if receipt.kind != "iteration":
        raise Refused("This receipt records a person's answer. Replay the receipt of its iteration.")
    return receipt
