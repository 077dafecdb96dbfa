from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse

View = Callable[[HttpRequest], HttpResponse]


def refuse_nul(view: View) -> View:
    """Answers 422 to a URL with a NUL character. PostgreSQL cannot search for such text, and no name or id has one."""

    def guarded(request: HttpRequest) -> HttpResponse:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return JsonResponse({"detail": "The address has a NUL character in it."}, status=422)
        return view(request)

    return guarded
