"""A loop's signed receipts as a download, and the key that checks them."""

from django.http import HttpResponse
from django.http.response import HttpResponseBase

from loops.administration import revisions
from loops.reporting import receipt_export
from loops.views.access import Request, page
from receipts import envelopes, keys


@page  # type: ignore[arg-type]  # `page` is typed for HttpResponse, but works with a streamed response too.
def receipts(request: Request, name: str) -> HttpResponseBase:
    return receipt_export.stream_receipts(revisions.find(name))


@page
def public_key(request: Request) -> HttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="key.pem"'}
    return HttpResponse(envelopes.to_pem(keys.signing_key().public_key()), "application/x-pem-file", headers=headers)
