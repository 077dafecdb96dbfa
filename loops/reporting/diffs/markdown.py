"""An agent's report as HTML that runs nothing and loads nothing."""

import html
import re
from dataclasses import dataclass

from django.utils.html import format_html
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt

from loops.models import Artifact
from loops.reporting.diffs.markup import render_text
from receipts.canonical import digest

# In characters.
MAX_SHOWN = 100_000
# The parser leaves out what is nested deeper.
MAX_NESTED = 20
# The parser fills up a table's short rows, so a few characters can ask for very many cells.
MAX_CELLS = 20_000


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Allows only web and mail addresses, since a relative link would lead into the dashboard."""
        return bool(re.match("(?i)https?://|mailto:", url))


# Link references are disabled, since one could hide text from the reader or repeat a long address without end.
_MARKDOWN = _Markdown("js-default", {"maxNesting": MAX_NESTED}).disable(["image", "reference"])


@dataclass(frozen=True)
class RenderedReport:
    artifact: Artifact
    text: str

    @property
    def is_intact(self) -> bool:
        return digest(self.text) == self.artifact.report_digest

    @property
    def left_out(self) -> int:
        return max(0, len(self.text) - MAX_SHOWN)

    @property
    def html(self) -> SafeString:
        return as_html(self.text[:MAX_SHOWN])


def report_for(artifact: Artifact | None) -> RenderedReport | None:
    return RenderedReport(artifact, artifact.report) if artifact and artifact.report_digest else None


def as_html(text: str) -> SafeString:
    """Renders Markdown safely. A text that nests too deep or has too many table cells is shown as plain text."""
    tokens = _MARKDOWN.parse(text) if _cells_at_most(text) <= MAX_CELLS else None
    if tokens is None or any(token.level >= MAX_NESTED - 1 for token in tokens):
        return format_html("<pre>{}</pre>", render_text(text))
    for token in tokens:
        token.attrs.pop("style", None)
        if token.type.startswith("heading"):
            # The report's headings rank below the page's own.
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        for child in token.children or []:
            if child.type == "link_open":
                child.attrs |= {"rel": "nofollow noreferrer", "title": child.attrs["href"]}
    return _show_invisible(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _show_invisible(rendered: str) -> SafeString:
    """Shows invisible characters by their codes. This follows the rendering, since an entity can also spell one."""
    # The renderer escapes every angle bracket that is not its own, so the even parts are text and the odd ones tags.
    parts = re.split("(<[^>]*>)", rendered)
    parts[::2] = [render_text(html.unescape(text), keep_spaces=True) for text in parts[::2]]
    return SafeString("".join(parts))


def _cells_at_most(text: str) -> int:
    """Returns an upper bound on the table cells. A table is as wide as its row of dashes, and ends at a blank line."""
    total = width = 0
    for line in re.split("\r\n?|\n", text):
        if not line.strip(" \t"):
            width = 0
        elif "-" in line and not line.strip(" \t>|:-"):
            width = max(width, line.count("|") + 1)
        total += width
    return total
