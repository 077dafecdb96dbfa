"""Exports a chain as JSON Lines: each receipt's stored envelope, then a newly signed head that ends the file."""

from collections.abc import Iterator

from django.db.models import Max
from django.utils import timezone

from receipts import chain, envelopes, keys, statements
from receipts.envelopes import VerificationError
from receipts.models import Head, Receipt
from receipts.verify import Walk

BATCH = 100


def lines(name: str) -> Iterator[str]:
    """Yields the export of the chain, as it was when the export began.

    Raises VerificationError, and signs no head, if any receipt does not verify.
    """
    key = keys.signing_key()
    walk = Walk(name)
    public_key = key.public_key()
    stored = Receipt.objects.filter(chain=name)
    # The highest position is read before the head, so a receipt that is added in between can only put the head further
    # on.
    highest = stored.aggregate(highest=Max("position"))["highest"] or 0
    at = timezone.now()
    head = Head.objects.filter(name=f"receipts:{name}").first() or Head()
    wanted = stored.filter(position__lte=head.position).order_by("position")
    # Short queries, so that a slow reader holds nothing open in the database.
    while batch := list(wanted.filter(position__gt=walk.count)[:BATCH]):
        for receipt in batch:
            try:
                envelope = chain.check(receipt, public_key)
                walk.take(statements.read(envelope.payload))
            except VerificationError as error:
                raise VerificationError(f"Receipt {receipt.position} ({receipt.id}) does not verify. {error}") from None
            yield envelope.line()
    if highest > head.position or (walk.count, walk.digest) != (head.position, head.digest or None):
        raise VerificationError(
            "The receipts do not end where the chain's record says: some were removed, or it was altered."
        )
    yield envelopes.sign(statements.of_head(name, walk.count, walk.digest, at), key).line()
