from collections.abc import Mapping

from django.http import HttpRequest


def name_tried(request: HttpRequest, credentials: Mapping[str, str] | None) -> str:
    """The name that failed logins are counted under, cut to fit its column."""
    return ((credentials or {}).get("username") or request.POST.get("username") or "").replace("\0", "").strip()[:150]
