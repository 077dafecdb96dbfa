"""Reads a response as a person or htmx would."""

import html
import re

from django.urls import reverse
from django.utils.html import strip_tags

HTMX = {"HX-Request": "true"}


def words(response):
    return " ".join(html.unescape(strip_tags(response.text)).split())


def field(response, name):
    found = re.search(rf'name="{name}"(?: value="([^"]*)"|[^>]*>\n([^<]*)</textarea>)', response.text)
    return found and html.unescape(found[1] or found[2] or "")


def next_request(response, containing):
    """The address that htmx would ask for next."""
    addresses = map(html.unescape, re.findall(r'hx-get="([^"]*)"', response.text))
    return next((address for address in addresses if containing in address), None)


def answer(client, item, action, **fields):
    return client.post(reverse("item-answer", args=[item.pk]), {"action": action, "version": item.version} | fields)
