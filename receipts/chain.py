"""Receipts, each holding the digest of the one before it in its chain."""

import secrets
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from receipts.canonical import canonical, digest
from receipts.models import Head, Receipt

FORMAT = 1


@transaction.atomic
def append(chain: str, *, kind: str, subject: str, goal: str, facts: dict[str, Any]) -> Receipt:
    """Stores the one receipt of this kind for this subject. A second raises IntegrityError."""
    head = Head.lock(f"receipts:{chain}")
    receipt = Receipt(
        id=secrets.token_hex(8),
        chain=chain,
        position=head.position + 1,
        kind=kind,
        subject=subject,
        goal=goal,
        previous=head.digest,
        created_at=timezone.now(),
    )
    receipt.text = canonical(
        facts
        | {
            "format": FORMAT,
            "id": receipt.id,
            "kind": kind,
            "at": receipt.created_at.isoformat(),
            "position": receipt.position,
            "previous": receipt.previous or None,
        }
    )
    receipt.digest = digest(receipt.text)
    receipt.save(force_insert=True)
    head.position, head.digest = receipt.position, receipt.digest
    head.save()
    return receipt


def of_goal(goal: str) -> QuerySet[Receipt]:
    return Receipt.objects.filter(goal=goal).order_by("position")


def is_intact(receipt: Receipt) -> bool:
    """Whether its text still has its digest, and still links to its neighbours in the chain."""
    chain = Receipt.objects.filter(chain=receipt.chain)
    before = chain.filter(position=receipt.position - 1).first()
    following = chain.filter(position=receipt.position + 1).first()
    return (
        digest(receipt.text) == receipt.digest
        and receipt.body["previous"] == (digest(before.text) if before else None)
        and (following is None or following.body["previous"] == receipt.digest)
    )
