"""The status region that every page polls."""

from django.http import HttpResponse

from loops.views import polling
from loops.views.access import Request, page


@page
def show(request: Request) -> HttpResponse:
    return polling.status(request.path, request.caller).answer_poll(request)
