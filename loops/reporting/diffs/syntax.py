"""Gets the syntax colours of files' lines from the program in `lexer.py`, within a time limit."""

import fnmatch
import hashlib
import json
import logging
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from cachetools import LRUCache
from pygments.lexers import get_all_lexers

from loops.reporting.diffs.contents import Versions
from loops.reporting.diffs.lines import FileColours
from loops.reporting.diffs.markup import Colours
from loops.reporting.diffs.patches import File, split_ending

log = logging.getLogger(__name__)

# In characters. A longer text gets no colours.
MAX_TEXT_SIZE = 1024 * 1024
MAX_PROCESSES = 2
# The cache holds the program's output, which is about as large as the code that it describes.
CACHE_BYTES = 16 * 1024 * 1024

_turns = threading.BoundedSemaphore(MAX_PROCESSES)
_lock = threading.Lock()
# By a text's key: how many of its lines were asked for, and the answer.
_answers: LRUCache[str, tuple[int, bytes]] = LRUCache(CACHE_BYTES, getsizeof=lambda kept: len(kept[1]) + 200)


class _Text(NamedTuple):
    """Consecutive lines of one version of a file."""

    file: int
    is_new: bool
    first_line: int
    lexers: Sequence[str]
    content: str
    lines_wanted: int

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.lexers}{self.content}".encode(errors="surrogatepass")).hexdigest()


def has_lexer(file: File) -> bool:
    return bool(_lexers_for(file.path))


def find_colours(
    files: Sequence[File], versions: Mapping[int, Versions], seconds: float, to_the_end: bool = False
) -> dict[int, FileColours]:
    """The colours of the files' hunks, by each file's index. A file whose turn did not come in time is left out.

    A file is read from its top if `versions` has it, so that a hunk may start inside a string or a comment. Otherwise
    each hunk is read alone. With `to_the_end`, the lines below the last hunk get colours too.
    """
    texts = [text for file in files for text in _texts_to_read(file, versions.get(file.index), to_the_end)]
    answers = _read(texts, seconds)
    found: dict[tuple[int, bool], dict[int, Colours]] = defaultdict(dict)
    for text, answer in zip(texts, answers, strict=True):
        found[text.file, text.is_new] |= enumerate(json.loads(answer or b"[]"), text.first_line)
    late = {text.file for text, answer in zip(texts, answers, strict=True) if answer is None}
    in_time = (file.index for file in files if file.index not in late)
    return {index: FileColours(found[index, False], found[index, True]) for index in in_time}


def _texts_to_read(file: File, versions: Versions | None, to_the_end: bool) -> list[_Text]:
    texts = []
    for is_new, path in ((True, file.path), (False, file.paths[-1])):
        # An unchanged line takes its colours from the new version.
        hunks = [hunk for hunk in file.hunks if is_new or any(line.kind == "removed" for line in hunk.lines)]
        if not hunks or not (lexers := _lexers_for(path)):
            continue
        if versions and sum(map(len, versions.new)) <= MAX_TEXT_SIZE:
            whole = versions.new if is_new else versions.old
            last = len(whole) if is_new and to_the_end else (hunks[-1].new if is_new else hunks[-1].old).stop - 1
            content = "".join(f"{split_ending(line)[0]}\n" for line in whole)
            texts.append(_Text(file.index, is_new, 1, lexers, content, last))
            continue
        for hunk in hunks:
            numbers = hunk.new if is_new else hunk.old
            content = "".join(f"{line.text}\n" for line in hunk.lines if (line.new if is_new else line.old))
            texts.append(_Text(file.index, is_new, numbers.start, lexers, content, len(numbers)))
    return [text for text in texts if 0 < len(text.content) <= MAX_TEXT_SIZE]


def _read(texts: Sequence[_Text], seconds: float) -> list[bytes | None]:
    """The program's answer for each text, or None where the time ran out first."""
    keys = [text.key for text in texts]
    with _lock:
        kept = [_answers.get(key) for key in keys]
    answers = [
        each[1] if each and each[0] >= text.lines_wanted else None for text, each in zip(texts, kept, strict=True)
    ]
    missing = [at for at, answer in enumerate(answers) if answer is None]
    for at, answer in zip(missing, _run_lexer([texts[at] for at in missing], seconds), strict=False):
        answers[at] = answer
        if len(answer) < CACHE_BYTES // 2:
            with _lock:
                _answers[keys[at]] = (texts[at].lines_wanted, answer)
    return answers


def _run_lexer(texts: Sequence[_Text], seconds: float) -> list[bytes]:
    """The answers for as many of the first texts as the program finished in time."""
    if not texts or not _turns.acquire(timeout=seconds):
        return []
    request = json.dumps([(text.lexers, text.content, text.lines_wanted) for text in texts]).encode()
    command = [sys.executable, "-P", str(Path(__file__).with_name("lexer.py"))]
    try:
        output = subprocess.run(command, input=request, stdout=subprocess.PIPE, timeout=seconds).stdout
    except subprocess.TimeoutExpired as expired:
        output = expired.stdout or b""
    except OSError as error:
        log.warning("Cannot start the program that finds syntax colours: %s", error)
        output = b""
    finally:
        _turns.release()
    # What follows the last line feed is an answer that was cut short.
    return output.split(b"\n")[:-1]


def _lexers_for(path: str) -> Sequence[str]:
    """The names of the lexers that claim a file's name or its extension."""
    name, by_pattern = PurePosixPath(path), _lexers_by_pattern()
    if found := by_pattern.get(name.name) or by_pattern.get(f"*{name.suffix}" if name.suffix else ""):
        return found
    return next((names for pattern, names in _other_patterns() if fnmatch.fnmatchcase(name.name, pattern)), ())


@cache
def _lexers_by_pattern() -> dict[str, list[str]]:
    """Maps each file name pattern to its lexers. Pygments' own search tries every pattern and plugin, which is slow."""
    found = defaultdict(list)
    for _, names, patterns, _ in get_all_lexers(plugins=False):
        if names and names[0] != "text":
            for pattern in patterns:
                found[pattern].append(names[0])
    return dict(found)


@cache
def _other_patterns() -> list[tuple[str, list[str]]]:
    """The few patterns that are more than a name or an extension, such as `Makefile.*`."""
    return [each for each in _lexers_by_pattern().items() if {"*", "["} & set(each[0].removeprefix("*."))]
