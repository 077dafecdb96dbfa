import pytest

from tests.loops.sandbox.support import apply_file
from tests.support.repos import commit, make_repo, write
from tests.support.tower import FILES, FIX

HIDDEN = [{"name": "exam", "run": "sh check.sh", "hidden": True}]


def test_apply_says_how_an_agent_could_read_hidden_checks(tower, bubblewrap):
    tower.harness(FIX)
    repo = make_repo(tower.folder / "repo-fix", FILES | {".gitignore": "IGNORED.md\n"})

    def warned(path, **keys):
        return apply_file(tower, path, **{"sandbox": "auto", "checks": HIDDEN} | keys)[1]

    assert warned(tower.folder / "LOOP.md") == warned(repo / "IGNORED.md") == ""
    assert "no sandbox applies" in warned(tower.folder / "LOOP.md", sandbox="none")
    assert "not ignored" in warned(repo / "LOOP.md")
    commit(repo, {})
    commit(repo, {"LOOP.md": None, ".gitignore": "LOOP.md\n"})
    assert "is committed" in warned(repo / "LOOP.md")
    assert warned(repo / "LOOP.md", checks=[{"name": "tests", "run": "true"}]) == ""
    write(tower.folder, {"exam.sh": ""})
    run = f"sh {tower.folder}/exam.sh"
    assert "also named" in warned(tower.folder / "LOOP.md", setup=run, checks=[HIDDEN[0] | {"run": run}])


@pytest.mark.parametrize("folder", ["relative", "/", "~/", "~/../x", "/a\0"])
def test_a_writable_folder_must_be_a_plain_absolute_one(tower, folder):
    body = {"kind": "command", "command": ["true"]}
    assert tower.api().put("/api/harnesses/a", body | {"writable": [folder]}).status_code == 422
    assert tower.api().put("/api/harnesses/a", body | {"writable": ["~/.a"]}).json()["writable"] == ["~/.a"]
