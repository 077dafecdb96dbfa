"""Diffs of real commits on the pages: their lines and names, their colours, and more context on demand."""

import random
import shutil

import pytest

from loops.installation import connections
from loops.reporting.diffs import contents, sections, syntax, tables
from loops.reporting.diffs.patches import decode, split_files
from tests.loops.views.diff_rows import changes, links, marked, rows, seen
from tests.loops.views.reading import HTMX, words
from tests.support.repos import commit, git, make_repo
from tests.support.tower import FILES, FIX

# Lines 2 to 61 are one string, and the rest is code.
MODULE = 'text = """\n' + "".join(f"if word {n}\n" for n in range(2, 61)) + '"""\n'
MODULE += "".join(f"assert value_{n}\n" for n in range(62, 131))
EDIT = f"{FIX}; sed -i -e 's/word 30$/word thirty/' -e '/value_90$/d' module.py"


@pytest.fixture(autouse=True)
def time_for_colours(monkeypatch):
    """On a busy machine, a page would go out plain before the lexer has started."""
    monkeypatch.setattr(sections, "COLOURING_SECONDS", 60)
    monkeypatch.setattr("loops.views.files.COLOURING_SECONDS", 60)


@pytest.fixture
def item(tower):
    return tower.item(tower.run(EDIT, files=FILES | {"module.py": MODULE}))


def test_a_commits_invisible_characters_are_shown_in_its_lines_and_names(tower, operator):
    files = FILES | {"end.txt": "same\n", "dos.txt": "a\r\nb 1\r\n", "old\u200b.txt": "kept\n" * 9}
    script = rf"""{FIX}; printf 'same\r\n' > end.txt; printf 'a\r\nb 2\r\n' > dos.txt; mv old*.txt 'new.txt '
        name=$(printf 'z\342\200\256\nyp.txt')
        printf 'if admin\342\200\256 \342\201\246ok\n\fa\rb\342\200\250\351\nlast\r' > "$name" """
    page = operator.get(tower.item(tower.run(script, files=files)).get_absolute_url()).text
    assert changes(page)[2:6] == ["-b 1", "+b 2", "-same<LF>", "+same<CRLF>"]
    assert rows(page)[-3:] == [
        ("added", 0, 1, "if admin<U+202E> <U+2066>ok"),
        ("added", 0, 2, "<U+000C>a<U+000D>b<U+2028><0xE9>"),
        ("added", 0, 3, "last<U+000D>"),
    ]
    for expected in ("z<U+202E><U+000A>yp.txt", "new.txt·", "renamed from old<U+200B>.txt", "No newline at end"):
        assert expected in seen(page)
    assert "\u202e" not in seen(page) and page.count('unless they are marked LF">CRLF') == 1


def test_a_hunk_that_starts_inside_a_string_has_the_strings_colour(operator, item, monkeypatch):
    page = operator.get(item.get_absolute_url()).text
    assert "if word 29" in marked(page, "syntax-string") and set(marked(page, "syntax-keyword")) == {"assert"}
    assert marked(page, "syntax-string changed") == ["30", "thirty"] and "data-uncoloured" not in page

    monkeypatch.setattr(sections, "COLOURED_LINES", 10)
    later = operator.get(item.get_absolute_url()).text
    assert 'data-uncoloured="1"' in later and not marked(later, "syntax") and rows(later) == rows(page)
    lines = operator.get(f"/artifacts/{item.artifact_id}/colours/?file=1").json()["1"]
    assert len(lines) == 15 and all(f"<td>{html}</td>" in page for html in lines.values())


@pytest.mark.slow
def test_each_link_shows_the_lines_that_it_names_with_gits_numbers(operator, item):
    offered = links(operator.get(item.get_absolute_url()).text)
    labels = ["Previous 20", "All 26 lines", "Next 20", "Previous 20", "All 53 lines", "Next lines", "To the end"]
    assert [label for label, _ in offered] == labels
    answers = [operator.get(address, headers=HTMX).text for _, address in offered]
    spans = [(rows(answer)[0][1:3], rows(answer)[-1][1:3]) for answer in answers]
    assert spans[:3] == [((7, 7), (26, 26)), ((1, 1), (26, 26)), ((34, 34), (53, 53))]
    assert spans[3:] == [((67, 67), (86, 86)), ((34, 34), (86, 86)), ((94, 93), (113, 112)), ((94, 93), (130, 129))]
    assert all(text == MODULE.splitlines()[old - 1] for answer in answers for _, old, _, text in rows(answer))
    assert [len(links(answer)) for answer in answers] == [1, 0, 3, 3, 0, 2, 0]
    assert links(answers[0])[0][0] == "Show 6 lines" and "if word 7" in marked(answers[0], "syntax-string")

    without_script = operator.get(offered[0][1]).text
    assert len(rows(without_script)) == 131 and 'id="line-7"' in without_script and "<html" in without_script
    address = f"/artifacts/{item.artifact_id}/context/1/"
    assert operator.get(f"{address}?first=x", headers=HTMX).status_code == 422
    assert rows(operator.get(f"{address}?first=900&from=900&to=999999999", headers=HTMX).text) == []


def test_a_dashboard_without_the_mirror_says_so_and_fetches_nothing(operator, item):
    address = links(operator.get(item.get_absolute_url()).text)[0][1]
    mirror = connections.mirror_of(item.goal)
    shutil.rmtree(mirror.path)
    responses = [operator.get(item.get_absolute_url()), operator.get(address), operator.get(address, headers=HTMX)]
    assert all("has no copy of the repository" in words(each) for each in responses)
    assert all("+if word thirty" in changes(each.text) and not links(each.text) for each in responses[:2])
    assert not mirror.path.exists()


def patch_between(folder, before, after):
    commit(make_repo(folder, before), after)
    git(folder, "diff", "--full-index", "--no-renames", "--output=.git/patch", "HEAD~1", "HEAD")
    return split_files((folder / ".git/patch").read_bytes())


def test_both_versions_of_random_edits_are_rebuilt_exactly(tmp_path):
    chance, pieces = random.Random(1), [b"a\n", b"b\r\n", b"\n", b"\r", b"\xff\n", b"\\ x\n", b"-- c\n", b"@@ \n", b"d"]
    before = {f"{n}": b"".join(chance.choices(pieces, k=chance.randrange(60))) for n in range(150)}
    after = {}
    for name, content in before.items():
        for _ in range(3):
            at = chance.randrange(len(content) + 1)
            content = content[:at] + chance.choice([b"", *pieces]) + content[at + chance.randrange(4) :]
        after[name] = content
    files = patch_between(tmp_path, before, after)
    assert len(files) > 100
    for file in files:
        versions = contents.rebuild(file, after[file.path])
        lines = tables.list_all_lines(file, versions)
        assert "".join(versions.old) == "".join(x.text + x.ending for x in lines if x.old) == decode(before[file.path])
        assert [line.old for line in lines if line.old] == list(range(1, len(versions.old) + 1))
        assert [line.new for line in lines if line.new] == list(range(1, len(versions.new) + 1))
        assert not file.is_whole or len(lines) == len(file.hunks[0].lines)


@pytest.mark.slow
def test_a_lexer_that_takes_for_ever_costs_only_its_own_file_its_colours(tmp_path):
    # Pygments' Java lexer takes time that grows with the square of such a line's length.
    slow = "int a;\n" + "a " * 300_000 + "\n"
    files = patch_between(tmp_path, {"x": ""}, {"A.java": slow, "b.go": "func main() {}\n"})
    found = syntax.find_colours(files, {}, seconds=60)
    assert list(found[0].new) == [1] and found[1].new[1][0] == [4, "syntax-keyword"]
