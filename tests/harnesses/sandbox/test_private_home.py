"""In the sandbox, the home can be written, and the writes are the run's own."""

import shutil
from dataclasses import replace

import pytest

from harnesses.protocol.job import Status
from harnesses.sandbox import private_home
from tests.support.repos import write

THEIRS = {
    ".profile": "theirs\n",
    ".npmrc": "registry=theirs\n",
    ".gitconfig": "[user]\nname = Theirs\n",
    ".config/tool/settings": "theirs\n",
    ".config/gh/hosts.yml": "dummy-token",
    ".local/share/tool/versions/1/state": "theirs\n",
    ".local/bin/greet": "#!/bin/sh\necho hello\n",
    ".ssh/id": "dummy-key",
    ".toolchain/large": "x" * 100_000,
    "projects/notes": "theirs\n",
} | {f".toolchain/lib/{number}": "library\n" for number in range(200)}


@pytest.fixture
def home(tmp_path, monkeypatch):
    write(tmp_path / "home", THEIRS)
    (tmp_path / "home/.local/bin/greet").chmod(0o755)
    (tmp_path / "home/.linked").symlink_to("projects")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "path",
    [
        *(".foo/state", "file", ".cache/new/state", ".local/state/new/state", ".local/bin/new", ".config/new/state"),
        *(".profile", ".config/tool/settings", ".config/tool/new", ".local/share/tool/versions/1/state"),
        ".toolchain/new",
    ],
)
def test_a_write_is_seen_only_with_the_same_private_folder(shell, boxed, home, tmp_path, path):
    theirs = THEIRS.get(path, "")
    assert shell(f"mkdir -p $(dirname ~/{path}) && echo mine >> ~/{path}", boxed).output == ""
    assert shell(f"cat ~/{path}", boxed).output == f"{theirs}mine\n"
    assert shell(f"cat ~/{path} 2>/dev/null", replace(boxed, private=f"{tmp_path}/other")).output == theirs
    assert contents(home) == THEIRS


def test_an_agent_sees_what_setup_wrote(shell, execution, boxed, home):
    assert shell("git config --global user.name Mine && echo ready > ~/.config/tool/new", boxed).output == ""
    run = execution("git config user.name; cat ~/.config/tool/new", sandbox=boxed).start()
    assert (run.result().status, run.printed()) == (Status.FINISHED, ["Mine", "ready"])


def test_toolchains_stay_readable_and_masked_places_masked(shell, boxed, home):
    script = (
        "cd; greet; cat .toolchain/lib/7 .linked/notes .npmrc; wc -c < .toolchain/large; grep -Rs -e dummy -e Theirs ."
    )
    outcome = shell(script, boxed, PATH=f"{home}/.local/bin:/usr/bin:/bin")
    assert outcome.output == "hello\nlibrary\ntheirs\nregistry=theirs\n100000\n"
    assert "dummy" not in "".join(contents(home.parent / "private").values())


def test_a_private_folder_inside_the_home_works(shell, boxed, home):
    inside = replace(boxed, private=f"{home}/.local/share/looptower/private", masked=[f"{home}/.local/share/looptower"])
    assert (
        shell("echo mine > ~/.local/share/new; cat ~/.local/share/new; ls ~/.local/share/looptower", inside).output
        == "mine\n"
    )


def test_the_operators_later_changes_arrive_and_follow_no_link_that_a_run_left(shell, boxed, home, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    script = f"cd; rm -r .config/tool; ln -s {tmp_path}/elsewhere .config/tool; ln -sf {tmp_path}/elsewhere/rc .npmrc"
    assert shell(script, boxed).output == ""
    write(home, {".config/tool/settings": "changed\n", ".npmrc": "changed too\n"})
    (home / ".profile").unlink()
    assert shell("cd; cat .config/tool/settings .npmrc .profile 2>/dev/null", boxed).output == "changed\nchanged too\n"
    assert contents(tmp_path / "elsewhere") == {}


def test_an_earlier_run_cannot_change_a_hidden_check_or_a_named_program(shell, boxed, home):
    write(home, {".exams/shop/test": "real\n"})
    plant = "cd; mv .exams .old; mkdir -p .exams/shop; echo planted > .exams/shop/extra; echo exit >> .local/bin/greet"
    assert shell(plant, replace(boxed, masked=[f"{home}/.exams/shop"])).output == ""
    script = "cat ~/.exams/shop/*; ~/.local/bin/greet; grep -c exit ~/.local/bin/greet"
    assert shell(script, boxed).output == "real\nhello\n0\n"


def test_a_crowded_home_still_starts(shell, boxed, home):
    write(home, {f"download-{number}/file": "" for number in range(private_home.MAX_SHARED_FOLDER_ENTRIES + 1)})
    assert shell("cat ~/.profile", boxed).output == "theirs\n"
    shutil.rmtree(home)
    assert shell("echo ran", boxed).output == "ran\n"
