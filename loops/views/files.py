"""What a diff loads on demand: more of a file's changes, the lines around them, and their colours.

htmx gets rows for the table. A plain link to the same address gets a page with the file.
"""

from django.core.paginator import Paginator
from django.http import HttpResponse, JsonResponse
from django.shortcuts import render

from loops.errors import Invalid, NotFound
from loops.git.mirror_lookups import NO_MIRROR
from loops.reporting.diffs import contents, syntax, tables
from loops.reporting.diffs.lines import NO_COLOURS, FileColours, Gap, Line, render_lines, start_deadline
from loops.reporting.diffs.patches import File, split_files
from loops.reporting.diffs.sections import EAGER_BYTES, FILE_LINES
from loops.reporting.diffs.sources import Source
from loops.views.access import Request, number, page
from loops.views.artifacts import find_source

# The most lines, coloured files and seconds of colouring that one request gets.
MORE_LINES = 2000
MAX_COLOURED_FILES = 10
COLOURING_SECONDS = 5.0


@page
def lines(request: Request, pk: int, index: int) -> HttpResponse:
    """The rows of a file's changes from `start` on."""
    source = find_source(request, pk)
    file, start = _find_file(source, index), number(request.GET, "start", 0)
    if not request.htmx:
        return _show_file(request, source, file, None)
    wanted, can_expand = range(start, start + MORE_LINES), contents.has_base(source.artifact)
    found = _colour(file, _read_versions(source, file) if syntax.has_lexer(file) else None, to_the_end=False)
    rows = list(tables.render_hunks(file, wanted, found, start_deadline(), can_expand))
    context = {"source": source, "file": file, "lines": rows, "start": wanted.stop}
    return render(request, "parts/diff_lines.html", context | {"more": wanted.stop < tables.count_rows(file)})


@page
def context(request: Request, pk: int, index: int) -> HttpResponse:
    """The unchanged lines between `from` and `to`, in a gap from line `first` to `last` or the file's end."""
    source = find_source(request, pk)
    file = _find_file(source, index)
    gap = Gap(number(request.GET, "first", 1), number(request.GET, "last", 0) or None)
    start = max(number(request.GET, "from", 1), gap.first)
    wanted = range(start, min(number(request.GET, "to", MORE_LINES) + 1, start + MORE_LINES))
    if not request.htmx:
        return _show_file(request, source, file, start)
    if versions := _read_versions(source, file):
        rows = list(tables.render_context(file, versions, gap, wanted, _colour(file, versions)))
    else:
        rows = [Line.remark(f"No more lines can be shown. {_why_not_whole(source)}")]
    return render(request, "parts/diff_lines.html", {"source": source, "file": file, "lines": rows})


@page
def colours(request: Request, pk: int) -> HttpResponse:
    """The coloured HTML of the lines of each `file`, by the file's index and then by `OLD:NEW` line numbers."""
    source, named = find_source(request, pk), request.GET.getlist("file")
    if len(named) > MAX_COLOURED_FILES:
        raise Invalid(f"Ask for the colours of at most {MAX_COLOURED_FILES} files at a time.")
    files = [file for file in split_files(source.patch) if str(file.index) in named and len(file.body) <= EAGER_BYTES]
    found = syntax.find_colours(files, contents.read_versions(source.artifact, files), COLOURING_SECONDS)
    answer, deadline = {}, start_deadline()
    for file in files:
        if file.index in found:
            rows = tables.render_hunks(file, range(FILE_LINES), found[file.index], deadline, can_expand=False)
            answer[file.index] = {f"{row.old or ''}:{row.new or ''}": row.html for row in rows if row.old or row.new}
    return JsonResponse(answer)


def _show_file(request: Request, source: Source, file: File, line: int | None) -> HttpResponse:
    """A page with the whole file, or else with its hunks. It opens at the part that has the line."""
    versions, deadline = _read_versions(source, file), start_deadline()
    found = _colour(file, versions)
    if versions:
        every = tables.list_all_lines(file, versions)
        place = next((at for at, each in enumerate(every) if line and each.new == line), 0)
        part = Paginator(every, MORE_LINES).get_page(request.GET.get("page") or place // MORE_LINES + 1)
        rows = render_lines(list(part), file.usual_ending, deadline, found)
        shown, count = part.number, part.paginator.num_pages
    else:
        numbers = Paginator(range(tables.count_rows(file)), MORE_LINES).get_page(request.GET.get("page"))
        wanted = range(numbers.start_index() - 1, numbers.end_index())
        rows = tables.render_hunks(file, wanted, found, deadline, can_expand=False)
        shown, count = numbers.number, numbers.paginator.num_pages
    context = {
        "source": source,
        "goal": source.artifact.goal,
        "file": file,
        "lines": list(rows),
        "why_not_whole": _why_not_whole(source) if file.hunks and not versions else "",
        "part": shown,
        "parts": count,
    }
    return render(request, "goals/file.html", context)


def _find_file(source: Source, index: int) -> File:
    files = split_files(source.patch)
    if index >= len(files):
        raise NotFound("This patch has no such file.")
    return files[index]


def _read_versions(source: Source, file: File) -> contents.Versions | None:
    return contents.read_versions(source.artifact, [file]).get(file.index)


def _colour(file: File, versions: contents.Versions | None, to_the_end: bool = True) -> FileColours:
    known = {file.index: versions} if versions else {}
    return syntax.find_colours([file], known, COLOURING_SECONDS, to_the_end).get(file.index, NO_COLOURS)


def _why_not_whole(source: Source) -> str:
    if not contents.has_base(source.artifact):
        return NO_MIRROR
    return f"The file is larger than {contents.MAX_FILE_BYTES >> 20} MiB, or this host's copy of it is damaged."
