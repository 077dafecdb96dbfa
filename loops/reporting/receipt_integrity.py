"""Whether a receipt, and the events and output that it names by digest, are still as they were signed."""

from typing import NamedTuple

from loops.reporting.evidence import Evidence
from loops.text import plural
from loops.worker import retention
from receipts import chain, envelopes, events
from receipts.models import Receipt


class Finding(NamedTuple):
    subject: str
    # `intact`, `gone` or `broken`.
    state: str
    detail: str


def check_integrity(receipt: Receipt, evidence: Evidence | None) -> list[Finding]:
    """Checks the receipt's signature and, with `evidence`, the events and output that the evidence names.

    An answer's evidence is in another receipt, whose signature is then checked too.
    """
    findings = [_signed("Signature", chain.fault(receipt))]
    if evidence:
        if evidence.receipt != receipt:
            findings.append(_signed("Evidence", evidence.fault))
        findings += [_events(evidence.receipt), *_outputs(evidence)]
    return findings


def signer(receipt: Receipt) -> str | None:
    """The fingerprint of the key that the receipt names."""
    try:
        return envelopes.fingerprint(envelopes.key_named(receipt.key_id))
    except envelopes.VerificationError:
        return None


def _signed(subject: str, fault: str | None) -> Finding:
    sound = "The receipt is signed with this installation's key, and fits its place in the chain."
    return Finding(subject, "broken" if fault else "intact", fault or sound)


def _events(receipt: Receipt) -> Finding:
    summary = receipt.body["events"]
    count = summary["count"]
    if gone := count - events.after(receipt.subject).filter(position__lte=count).count():
        how = (
            "Removed after the retention period"
            if gone <= retention.expired_through(receipt.subject)
            else "No longer stored"
        )
        return Finding("Events", "gone", f"{how}: {gone} of {count}, so their digest cannot be checked.")
    if events.is_intact(receipt.subject, summary):
        return Finding("Events", "intact", f"{plural(count, 'event')}, as recorded.")
    return Finding("Events", "broken", "The transcript was altered: it does not have the digest in the receipt.")


def _outputs(evidence: Evidence) -> list[Finding]:
    outputs = [run.output for check in evidence.checks for run in check.runs if run.variant != "earlier"]
    if lost := outputs.count(None):
        return [Finding("Output", "broken", f"The output of {plural(lost, 'check run')} was altered or removed.")]
    return [Finding("Output", "intact", f"{plural(len(outputs), 'check run')}, as recorded.")] if outputs else []
