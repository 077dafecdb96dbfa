from django.http import HttpResponse

from loops.views import live
from loops.views.access import Request, page


@page
def show(request: Request) -> HttpResponse:
    return live.status(request.path, request.caller).answer_poll(request)
