"""The manual's links, source paths, settings and generated parts stay true to the repository."""

import ast
import os
import re
import subprocess
import sys
from collections import Counter
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

from docs.generate import pages
from loops.checks.protected import defaults
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = ROOT / "docs/reference"
SOURCE_FOLDERS = "loops looptower harnesses receipts benchmarks templates static examples docs tests".split()  # noqa: SIM905
# These look like source paths, but are a goal's branch and an example of a file in the reader's own repository.
NOT_SOURCE = re.compile(r"looptower/[\w-]+/(GOAL|\d+)|docs/style\.md")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def tokens_with_children(page):
    return [each for token in tokens(page) for each in (token, *(token.children or ()))]


def links(page):
    """Returns the targets of the page's links and images, in Markdown or in HTML, apart from those in code."""
    found = []
    for token in tokens_with_children(page):
        if token.type in ("link_open", "image"):
            found.append(token.attrs.get("href") or token.attrs["src"])
        elif token.type in ("html_inline", "html_block"):
            found += re.findall(r'(?:href|src)="([^"]*)"', token.content)
    return found


def anchors(page):
    """Returns the anchors that GitHub gives the page's headings. A repeated heading gets -1, -2 and so on."""
    found, seen = set(), Counter()
    parsed = tokens(page)
    for index, token in enumerate(parsed):
        if token.type == "heading_open":
            text = "".join(child.content for child in parsed[index + 1].children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return found


def broken_links(page):
    broken = []
    for link in links(page):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def missing_paths(page):
    """Returns the source paths in the page's backticks that do not exist.

    A source path starts with a top folder of the repository, or with a package of `loops` or `harnesses` if it names a
    Python file. Patterns and templates are passed over.
    """
    words = [
        word for token in tokens_with_children(page) if token.type == "code_inline" for word in token.content.split()
    ]
    missing = []
    for word in words:
        path = word.partition("::")[0]
        if not re.fullmatch(r"\w+/[\w./-]*", path) or NOT_SOURCE.fullmatch(path):
            continue
        top = path.partition("/")[0]
        roots = [ROOT] if top in SOURCE_FOLDERS else []
        if path.endswith(".py"):
            roots += [package for package in (ROOT / "loops", ROOT / "harnesses") if (package / top).is_dir()]
        if roots and not any((root / path).exists() for root in roots):
            missing.append(path)
    return missing


@each_page
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page) == []


@each_page
def test_every_source_path_exists(page):
    assert missing_paths(page) == []


def test_a_broken_link_and_a_missing_path_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`\n# A b\n```sh\n# comment\n[x](in-code.md)\n```\n"
        '[x](#a-b) [x](page.md#a-b-1) [x](https://example.com) [x](#comment) [x](gone.md) <img src="gone.png">\n\n'
        "`loops/api` `pytest tests/gone.py::test_a` `api/goals.py` `api/gone.py` `src/app.py` `tests/**`\n"
    )
    assert broken_links(page) == ["#comment", "gone.md", "gone.png"]
    assert missing_paths(page) == ["tests/gone.py", "api/gone.py"]


def test_the_generated_parts_are_up_to_date():
    assert [path.name for path, text in pages.files().items() if path.read_text() != text] == [], "run `make docs`"


def test_generating_leaves_the_users_home_and_settings_alone(tmp_path):
    env = os.environ | {"LOOPTOWER_HOME": str(tmp_path / "home"), "LOOPTOWER_KEY": "too short", "DATABASE_URL": "none"}
    # The pages are not written, so that this test cannot mend an outdated one.
    code = (
        "import pathlib, runpy; pathlib.Path.write_text = print; runpy.run_module('docs.generate', run_name='__main__')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=env, check=True)
    assert list(tmp_path.iterdir()) == []


def test_every_default_protected_pattern_is_listed():
    page = (REFERENCE / "protected-paths.md").read_text()
    listed = set(re.findall(r"`([^`\s]+)`", page))
    for stems, endings in re.findall(r"(.*), where `EXT` is one of (.*)", page):
        for stem in re.findall(r"`(\S+)\.EXT`", stems):
            listed |= {f"{stem}.{ending}" for ending in re.findall(r"`(\w+)`", endings)}
    patterns = {*defaults.TESTS, *defaults.TEST_SUPPORT, *defaults.RUNNERS, *defaults.CI, *defaults.INSTRUCTIONS}
    patterns |= set(" ".join(defaults.OF_TOOLS.values()).split())
    assert patterns - listed == set()


def environment_reads():
    """Yields each call with which `looptower` reads the environment. The demo's agent reads a run's variables."""
    for source in (ROOT / "looptower").rglob("*.py"):
        if source.parent.name == "demo":
            continue
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Call) and re.fullmatch(
                r"env\.\w+|environment\.\w+|os\.environ\.get|os\.getenv", ast.unparse(node.func)
            ):
                yield node


def test_the_settings_page_names_exactly_the_variables_that_the_code_reads():
    arguments = [each.value for call in environment_reads() for each in call.args if isinstance(each, ast.Constant)]
    read = {each for each in arguments if isinstance(each, str) and re.fullmatch("[A-Z_]+", each)}
    assert sorted(re.findall(r"(?m)^\| `(\w+)` \|", (REFERENCE / "settings.md").read_text())) == sorted(read)


def test_the_settings_page_has_the_defaults_and_ranges_of_the_code():
    rows = []
    for call in environment_reads():
        if ast.unparse(call.func) == "environment.number":
            name, default = map(ast.literal_eval, call.args)
            limits = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
            rows.append(f"| `{name}` | {default:g} | {limits['least']:,} to {limits['most']:,} |")
    page = (REFERENCE / "settings.md").read_text()
    assert rows and [row for row in rows if row not in page] == []
