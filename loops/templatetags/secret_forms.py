"""Links a sentence about a missing secret to the form that stores it."""

import re

from django import template
from django.urls import reverse
from django.utils.html import conditional_escape, format_html
from django.utils.safestring import SafeString, mark_safe

from loops.installation import secrets
from loops.installation.roles import Caller, Role

register = template.Library()

# The form's address, as `secrets.how_to_set` gives it to a terminal. Sentences that older versions stored lack it.
_ADDRESS = re.compile(r"at [^\s<]*/new-secret/\?name=[\w-]+ or (?=with: looptower secret set )")
_COMMAND = re.compile(r"(?:<code>)?looptower secret set ([A-Za-z0-9][A-Za-z0-9_-]{0,63})(?![\w…-])(?:</code>)?")


@register.filter
def with_secret_links(sentence: str, caller: Caller | None) -> SafeString:
    """Adds, for an admin, a link to the form after each `looptower secret set NAME`, and one to the Secrets page.

    It escapes text that is not escaped yet, so it can follow `with_code`. Do not use it inside another link.
    """
    markup = _ADDRESS.sub("", conditional_escape(sentence))
    if isinstance(caller, Caller) and caller.role is Role.ADMIN:
        page = format_html('on the <a class="inline" href="{}">Secrets page</a>', reverse("secrets"))
        markup = _COMMAND.sub(_with_link, markup).replace("on the Secrets page", page)
    return mark_safe(markup)


def _with_link(command: re.Match[str]) -> str:
    link = format_html('<a class="inline" href="{}">add it here</a>', secrets.form_path(command[1]))
    return f"{command[0]} (or {link})"
