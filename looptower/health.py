from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from loops.installation import heartbeats


@never_cache
@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    """Answers 200 if the database, both workers and a recent tick are there, or else 503 with what is missing."""
    try:
        missing = [role.value for role in heartbeats.missing()]
    except Error:
        missing = ["database"]
    return JsonResponse({"ok": not missing, "missing": missing}, status=503 if missing else 200)
