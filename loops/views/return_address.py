"""Reads a form's `?next=` address, which leads back to the page that sent somebody to the form."""

from urllib.parse import parse_qsl, urlencode, urlsplit

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme


def is_local(path: str) -> bool:
    """Whether the text is a path on this site, so that a redirect to it is safe."""
    return path.startswith("/") and path.isprintable() and url_has_allowed_host_and_scheme(path, allowed_hosts=None)


def back(request: HttpRequest, otherwise: str) -> HttpResponse:
    """Leads to the path in the form's `next` field if that is on this site, and else to `otherwise`."""
    path = request.POST.get("next", "")
    return redirect(path if is_local(path) else otherwise)


def next_path(request: HttpRequest, **added: str) -> str:
    """The request's `?next=` with `added` in its query, or "" unless it is a path on this site."""
    path = request.GET.get("next", "")
    if not is_local(path):
        return ""
    parts = urlsplit(path)
    kept = [(name, value) for name, value in parse_qsl(parts.query, keep_blank_values=True) if name not in added]
    return parts._replace(query=urlencode([*kept, *added.items()])).geturl()
