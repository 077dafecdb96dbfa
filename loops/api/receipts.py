"""Routes for receipts, and for the public key that verifies them."""

from typing import Any

from django.http import StreamingHttpResponse
from ninja import Query, Router, Schema

from loops.administration import revisions
from loops.api.access import Items, Page, Request
from loops.api.receipt_schema import ReceiptOut
from loops.errors import NotFound
from loops.reporting import receipt_export, search
from receipts import envelopes, keys
from receipts.models import Receipt

router = Router(tags=["receipts"])


class SigningKeyOut(Schema):
    public_key: str


@router.get("/signing-key", response=SigningKeyOut)
def get_signing_key(request: Request) -> SigningKeyOut:
    """Returns the Ed25519 public key that verifies this installation's receipts, in PEM."""
    return SigningKeyOut(public_key=envelopes.to_pem(keys.signing_key().public_key()))


class ReceiptPage(Page):
    q: str = ""
    loop: str = ""
    decision: str = ""


@router.get("/receipts", response=Items[ReceiptOut])
def search_receipts(request: Request, page: Query[ReceiptPage]) -> Any:
    """Searches all receipts, newest first.

    Every word of `q` must be in the receipt or in its row on the receipts page. Besides the decisions of iterations,
    `decision` takes `answer` and `autonomy`.
    """
    return page.slice(search.receipts(page.q, page.loop, page.decision), lambda receipt: receipt.body)


EXPORT = {"description": "JSON Lines", "content": {"application/jsonl": {"schema": {"type": "string"}}}}


@router.get("/loops/{name}/receipts/export", openapi_extra={"responses": {200: EXPORT}})
def export_receipts(request: Request, name: str) -> StreamingHttpResponse:
    """Streams the loop's signed receipts and then a signed head, as JSON Lines for `looptower receipts verify`."""
    return receipt_export.stream_receipts(revisions.find(name))


@router.get("/receipts/{id}", response=ReceiptOut)
def get_receipt(request: Request, id: str) -> dict[str, Any]:
    """Returns the receipt as it was signed."""
    if receipt := Receipt.objects.filter(pk=id).first():
        return receipt.body
    raise NotFound(f"There is no receipt {id!r}.")
