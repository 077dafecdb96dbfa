"""Renders a diff's rows, and file names and text with their invisible characters made visible."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from django import template
from django.urls import reverse
from django.utils.safestring import SafeString

from loops.reporting.diffs import markup
from loops.reporting.diffs.coverage import FileMarks, marks_for
from loops.reporting.diffs.lines import Gap, Line
from loops.reporting.diffs.patches import File
from loops.reporting.diffs.sections import Diff, line_anchor
from loops.reporting.diffs.sources import Source
from loops.templatetags.pages import icon
from loops.text import plural

register = template.Library()

# How many unchanged lines one click shows; and the largest gap that one click can show whole.
STEP_LINES, WHOLE_GAP_LINES = 20, 2000
UP, DOWN = icon("up"), icon("down")


class GapLink(NamedTuple):
    label: str
    icon: str
    first: int
    last: int


@register.simple_tag
def diff_rows(
    lines: Sequence[Line], source: Source | None = None, file: File | None = None, anchors: bool = False
) -> SafeString:
    """Renders the rows of a diff's table, which a loop in a template would do far more slowly.

    Each line of the new version gets an id that a link can name, in a diff against the base or, with `anchors`, on
    the page of one file.
    """
    rows, address = [], ""
    marks = file_coverage(source, file) if source and file else None
    for line in lines:
        if line.gap and source and file:
            address = address or reverse("artifact-context", args=[source.artifact.pk, file.index])
            rows.append(_gap_row(line, line.gap, f"{address}?{source.query}{'&' if source.query else ''}"))
            continue
        attributes = ""
        if line.new and anchors:
            attributes = f' id="line-{line.new}"'
        elif line.new and source and file and not source.query:
            attributes = f' id="{line_anchor(file, line.new)}"'
        if marks and line.kind == "added" and line.new in marks.missed:
            attributes += " data-not-run"
        cells = f"<td>{line.old or ''}</td><td>{line.new or ''}</td><td>{line.html}</td>"
        rows.append(f'<tr class="{line.kind}"{attributes}>{cells}</tr>\n')
    return SafeString("".join(rows))


@register.simple_tag
def file_coverage(source: Source, file: File) -> FileMarks | None:
    return marks_for(source.coverage, file)


@register.simple_tag
def line_link(diff: Diff, path: str, line: int = 0) -> str:
    return diff.link_to(path, line)


def _gap_row(line: Line, gap: Gap, address: str) -> str:
    links = []
    for link in _links(gap):
        target = escape(f"{address}first={gap.first}&last={gap.last or 0}&from={link.first}&to={link.last}")
        links.append(f'<a href="{target}#line-{link.first}" hx-get="{target}">{link.icon}{link.label}</a>')
    return (
        '<tr class="hunk gap" hx-target="this" hx-swap="outerHTML" hx-sync="this:drop"><td></td><td></td>'
        f'<td><div>{"".join(links)}<span class="heading-text">{line.html}</span></div></td></tr>\n'
    )


def _links(gap: Gap) -> Iterator[GapLink]:
    if gap.last is None:
        yield GapLink("Next lines", DOWN, gap.first, gap.first + STEP_LINES - 1)
        yield GapLink("To the end", "", gap.first, gap.first + WHOLE_GAP_LINES - 1)
        return
    size = gap.last - gap.first + 1
    if size <= STEP_LINES:
        yield GapLink(f"Show {plural(size, 'line')}", "", gap.first, gap.last)
        return
    if gap.first > 1:
        yield GapLink(f"Next {STEP_LINES}", DOWN, gap.first, gap.first + STEP_LINES - 1)
    yield GapLink(f"Previous {STEP_LINES}", UP, gap.last - STEP_LINES + 1, gap.last)
    if size <= WHOLE_GAP_LINES:
        yield GapLink(f"All {size:,} lines", "", gap.first, gap.last)


register.filter("file_name", markup.render_name)
register.filter("exact_text", markup.render_text)
