"""A checkout that is used again holds nothing that a check left, or else it is not used."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from loops.git.setup_cache.cache import CachedCheckout
from tests.support.repos import git, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="extended attributes are read only on Linux")

FILES = {"deps.lock": "1", "edited": "1", "dropped": "1", "src/a": "1", "src/deep/b": "1", "scripts/install": ""}
FILES["scripts/install"] = """
mkdir -p deps/lib deps/empty ../private/cache; cp deps.lock deps/lib/one; ln -s lib deps/link; echo 1 > src/generated
echo 1 > ../private/cache/wheel; echo setup > edited; rm dropped; ls plugins > deps/plugins
"""
FILES |= {"plugins/first": "1"}
SETUP = "sh scripts/install"
DAMAGE = [
    "cp -p src/a was; printf 2 > src/a; touch -r was src/a",
    "cp -p deps/lib/one was; printf 2 > deps/lib/one; touch -r was deps/lib/one",
    "echo 2 > src/generated; echo 2 > edited; echo 2 > dropped",
    "rm -r src",
    "rm -r deps/lib deps/empty",
    "mv src/deep src/moved; ln -s ../../../../outside src/deep",
    "mv deps/lib deps/old; mkdir deps/lib",
    "mkdir -p new/empty src/__pycache__; touch src/conftest.py deps/lib/extra.pth; mkfifo pipe",
    "chmod +x src/a; chmod 700 src/deep; chmod 500 deps/lib",
    f"{sys.executable} -c \"import os; os.setxattr('src', 'user.left', b'1')\"",
    "echo 2 > ../private/cache/wheel; touch ../private/note",
    "git config core.hooksPath hooks; git tag left-behind; git rm -q --cached src/a",
    "rm -r ../private; cd ..; mv checkout old; ln -s ../../outside checkout",
]
CHANGES_A_CACHE = DAMAGE[10]
HARMLESS_TO_SETUP = [DAMAGE[index] for index in (0, 5, 7, 10, 11)]


def picture(root):
    """All that a check could tell apart, but for times."""
    found = {
        "git": [
            git(root / "checkout", *ask.split())
            for ask in ("diff-index HEAD", "log -1", "status -s", "tag", "config --local -l")
        ]
    }
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in folders + files):
            content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
            found[path.relative_to(root)] = path.lstat().st_mode, content, os.listxattr(path, follow_symlinks=False)
    return found


def created(project, name, work, setup=SETUP):
    cached = CachedCheckout(project.folder / name, project.mirror, "recipe", setup)
    cached.create(work, lambda: subprocess.run(setup, shell=True, cwd=cached.checkout).returncode == 0)
    return cached


@pytest.mark.parametrize("setup", [SETUP, ""])
def test_whatever_checks_did_and_the_work_changed_it_equals_a_new_checkout(start, setup):
    project, chance = start(FILES), random.Random(10)
    write(project.folder, {"outside/b": "kept", "outside/.git/HEAD": "kept"})
    used, edits = created(project, "used", project.base, setup), {"src/deep/new/c": None, "src/d": None}
    for number, script in enumerate([*DAMAGE, "; ".join(DAMAGE[:-1])]):
        subprocess.run(script, shell=True, cwd=used.checkout, capture_output=True)
        if number % 3:
            used.put_away(is_sealed=number % 3 == 1)
        for path in chance.sample([*edits], 1):
            edits[path] = None if edits[path] else str(number)
            write(project.checkout, {path: edits[path], "src/a": str(number)})
        work = project.capture().work
        # Nothing can bring back what setup made, so a check that touched it costs a new checkout.
        is_spoiled = bool(setup) and script not in HARMLESS_TO_SETUP
        assert used.reuse(work) != is_spoiled, script
        if setup and script == CHANGES_A_CACHE:
            assert list((used.private / "cache").iterdir()) == list(used.private.glob("note")) == []
        if is_spoiled or script == CHANGES_A_CACHE:
            used = created(project, "used", work, setup)
        assert picture(used.checkout.parent) == picture(created(project, "new", work, setup).checkout.parent), script
    assert [(project.folder / "outside" / name).read_text() for name in ("b", ".git/HEAD")] == ["kept"] * 2


@pytest.mark.parametrize(
    ("setup", "edit", "is_reused"),
    [
        (SETUP, {"plugins/first": "2", "src/deep/new": "1"}, True),
        ("true -e .", {"src/a": "2"}, True),
        (SETUP, {"deps.lock": "2"}, False),
        (SETUP, {"web/package.json": "{}"}, False),
        (SETUP, {"scripts/install": "true"}, False),
        (SETUP, {".npmrc": "1"}, False),
        (SETUP, {"src/generated": "2"}, False),
        (SETUP, {"src/.gitattributes": "* eol=crlf"}, False),
        ("true install .", {"src/a": "2"}, False),
        ("cp -r ./src build", {"src/deep/b": "2"}, False),
        ("[ -e src/extra ] || touch none", {"src/extra": "1"}, False),
        ("cat src/changes/*.sql > schema || true", {"src/changes/1.sql": "1"}, False),
        ("false", {}, False),
    ],
)
def test_setup_runs_again_if_a_manifest_or_a_file_that_it_names_has_changed(start, setup, edit, is_reused):
    project = start(FILES)
    used = created(project, "used", project.base, setup)
    write(project.checkout, edit)
    assert used.reuse(project.capture().work) == is_reused


def test_one_that_was_not_put_away_or_has_another_recipe_is_not_used(start):
    project = start(FILES)
    for is_put_away, recipe in ((False, "recipe"), (True, "another"), (True, "recipe")):
        used = created(project, "used", project.base)
        if is_put_away:
            used.put_away(is_sealed=True)
        later = CachedCheckout(project.folder / "used", project.mirror, recipe, SETUP)
        assert later.reuse(project.base) == (is_put_away and recipe == "recipe")
