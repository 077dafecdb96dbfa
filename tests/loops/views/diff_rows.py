"""Reads the rows of a diff from HTML, with what the style sheet draws written out as text."""

import html
import re

from django.utils.html import strip_tags

ROW = re.compile(r'<tr class="(added|removed|context)"[^>]*><td>(\d*)</td><td>(\d*)</td><td>(.*?)</td></tr>', re.DOTALL)


def seen(cell):
    """A cell's text, with a code or a line end as <U+202E> or <CRLF>, and spaces that are drawn as dots and arrows."""
    cell = re.sub(r'<span class="(?:invisible|ending)"[^>]*>([^<]*)</span>', r"&lt;\1&gt;", cell)
    cell = cell.replace('<span class="tab">\t</span>', "→")
    cell = re.sub(r'spaces">([^<]*)', lambda found: f'spaces">{found[1].replace(" ", "·")}', cell)
    return html.unescape(strip_tags(cell))


def rows(page):
    """Each row's kind, old number, new number and text."""
    return [(kind, int(old or 0), int(new or 0), seen(cell)) for kind, old, new, cell in ROW.findall(page)]


def changes(page):
    """The added and removed lines, each after its sign."""
    return [{"added": "+", "removed": "-"}[kind] + text for kind, _, _, text in rows(page) if kind != "context"]


def marked(page, name):
    """The text of each span that has this class."""
    return [html.unescape(text) for text in re.findall(rf'<span class="[^"]*{name}[^"]*">([^<]*)', page)]


def links(page):
    """The label and the address of each link that shows more context."""
    found = re.findall(r'hx-get="([^"]*/context/[^"]*)">(.*?)</a>', page)
    return [(strip_tags(label), html.unescape(address)) for address, label in found]
