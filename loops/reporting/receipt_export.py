"""Streams a loop's signed export over HTTP, for its page and for the API."""

from collections.abc import Iterator
from itertools import chain, islice

from django.http import StreamingHttpResponse

from loops.errors import Refused
from loops.models import Loop
from receipts import export
from receipts.envelopes import VerificationError

LINES_PER_CHUNK = 100


def stream_receipts(loop: Loop) -> StreamingHttpResponse:
    """The same bytes as `looptower receipts export` prints.

    Raises Refused if one of the first receipts does not verify. A later one ends the transfer before the export's
    signed head.
    """
    chunks = _join(export.lines(loop.chain))
    try:
        first = next(chunks)
    except VerificationError as error:
        raise Refused(f"These receipts cannot be exported. {error}") from None
    headers = {"Content-Disposition": f'attachment; filename="{loop.name}-receipts.jsonl"'}
    return StreamingHttpResponse(chain([first], chunks), content_type="application/jsonl", headers=headers)


def _join(lines: Iterator[str]) -> Iterator[str]:
    while chunk := "".join(f"{line}\n" for line in islice(lines, LINES_PER_CHUNK)):
        yield chunk
