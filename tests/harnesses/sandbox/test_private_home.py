"""In the sandbox, the home looks empty, can be written, and is the run's own. Other people's folders are not there."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from harnesses.protocol.job import Status
from harnesses.sandbox import file_access
from tests.support.repos import write

THEIRS = {
    ".profile": "theirs\n",
    ".npmrc": "registry=theirs\n//registry.test/:_authToken=dummy\n",
    ".gitconfig": "[user]\nname = dummy\n",
    ".cargo/credentials.toml": 'token = "dummy"\n',
    ".m2/settings.xml": "<settings><servers>dummy</servers></settings>",
    ".config/tool/settings": "theirs\n",
    ".config/gh/hosts.yml": "dummy",
    ".local/share/tool/state": "theirs\n",
    ".local/bin/greet": "#!/bin/sh\necho hello\n",
    ".ssh/id": "dummy\n",
    "bin/greet": "#!/bin/sh\necho hello\n",
    "greet": "#!/bin/sh\necho hello\n",
    "projects/notes": "theirs\n",
}
SEARCH = "grep -Rsl -e theirs -e dummy . | sort"


@pytest.fixture
def top():
    """A folder that is neither the system's nor temporary."""
    with tempfile.TemporaryDirectory(prefix="looptower-test-", dir=Path.home()) as name:
        yield Path(name).resolve()


@pytest.fixture
def home(top, monkeypatch):
    write(top / "home", THEIRS)
    for program in top.rglob("greet"):
        program.chmod(0o755)
    monkeypatch.setenv("HOME", str(top / "home"))
    return top / "home"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


@pytest.mark.parametrize("path", ["file", ".profile", ".config/tool/settings", ".local/bin/new", "projects/notes"])
def test_a_write_is_seen_only_with_the_same_private_folder(shell, boxed, home, tmp_path, path):
    env = {"PATH": f"{home}/.local/bin:/usr/bin:/bin"}
    assert shell(f"cd; mkdir -p $(dirname {path}) && echo mine >> {path}", boxed, **env).output == ""
    assert shell(f"cd; cat {path}", boxed, **env).output == "mine\n"
    assert shell(f"cd; cat {path} 2>/dev/null", replace(boxed, private=f"{tmp_path}/other"), **env).output == ""
    assert contents(home) == THEIRS


def test_an_agent_sees_what_setup_wrote(shell, execution, boxed, home):
    assert shell("git config --global user.name Mine && echo ready > ~/new", boxed).output == ""
    run = execution("git config user.name; cat ~/new", sandbox=boxed).start()
    assert (run.result().status, run.printed()) == (Status.FINISHED, ["Mine", "ready"])


@pytest.mark.parametrize("entry", ["", "/bin", "/.local/bin"])
def test_a_path_entry_in_the_home_shows_its_programs_and_nothing_else(shell, boxed, home, entry):
    script = f"ls ~ ~/.config ~/.local/share > /dev/null 2>&1; cd; $(echo greet); {SEARCH}"
    assert shell(script, boxed, PATH=f"{home}{entry}:/usr/bin:/bin").output == "hello\n./.npmrc\n"


def test_other_folders_are_shown_only_by_name(shell, boxed, checkout, home, top):
    write(top, {name: f"{name}\n" for name in ("other/.env", "data/a", "data/b", "named/c", "readable/d")})
    (checkout / "top").write_text(str(top))
    script = (
        f"test -e {top}/data/a; for name in other/.env data/a data/b named/c readable/d; do cat $(cat top)/$name; done"
    )
    outcome = shell(f"exec 2>/dev/null; {script}", replace(boxed, readable=[f"{top}/readable"]), NAMED=f"{top}/named")
    assert outcome.output == "data/a\nnamed/c\nreadable/d\n"


def test_a_script_comes_with_its_neighbours_but_with_no_project_among_them(shell, boxed, home, top):
    hidden = (".env", ".env.local", ".git/config", "shop/.git/config", "shop/key", "more/blog/.env", "more/blog/key")
    script = 'cd "$(dirname "$0")"; grep -Rsh -e ^shown -e ^dummy .'
    write(top / "tools", dict.fromkeys(hidden, "dummy\n") | {"run.sh": script, "lib/helper": "shown\n"})
    assert shell(f"sh {top}/tools/run.sh", boxed).output == "shown\n"


def test_what_a_run_can_write_names_no_path(shell, boxed, checkout, home):
    write(checkout, {"bin/tool": f"#!{home}/projects/notes\n", "pyvenv.cfg": f"home = {home}/projects\n"})
    (checkout / "bin/tool").chmod(0o755)
    (checkout / "bin/linked").symlink_to(home / "bin/greet")
    script = f"tool 2>/dev/null; {checkout}/bin/linked 2>/dev/null; cd; {SEARCH}"
    for spec in (boxed, replace(boxed, read_only=True)):
        assert shell(script, spec, PATH=f"{checkout}/bin:/usr/bin:/bin").output == "./.npmrc\n"


def test_a_readable_home_lacks_the_browsers_profiles(shell, boxed, home):
    linux = ".config/google-chrome .config/chromium .config/BraveSoftware .config/microsoft-edge .mozilla/firefox"
    packaged = "snap/firefox/common snap/chromium/common .var/app/com.brave.Browser .var/app/org.mozilla.firefox"
    mac = [f"Library/Application Support/{name}" for name in ("Google/Chrome", "Microsoft Edge", "Firefox")]
    folders = [*linux.split(), *packaged.split(), *mac, "Library/Safari", "Library/Cookies", "snap/other"]
    write(home, {f"{folder}/Cookies": "cookie" for folder in folders})
    assert shell("cd; grep -Rsl cookie .", replace(boxed, readable=[str(home)])).output == "./snap/other/Cookies\n"


def test_a_readable_home_still_lacks_credentials_unless_one_is_named(shell, boxed, home):
    write(home, {".local/share/looptower/key": "dummy"})
    whole = replace(boxed, readable=[str(home)], masked=[f"{home}/.local/share/looptower"])
    script = "cd; git config --global a.b c; touch new .config/new; grep -Rsl dummy . | sort; cat .profile pro*/*"
    assert shell(script, whole).output == "theirs\ntheirs\n"
    named = replace(whole, readable=[str(home), f"{home}/.ssh", f"{home}/.npmrc"])
    assert shell(script, named).output == "./.npmrc\n./.ssh/id\ntheirs\ntheirs\n"
    assert shell(f"cd; {SEARCH}", boxed).output == "./.npmrc\n"
    assert "dummy" not in "".join(contents(Path(boxed.private)).values())


def test_naming_a_credential_in_a_command_does_not_show_it(shell, boxed, home):
    script = "cat ~/.ssh/id ~/.npmrc ~/.gitconfig ~/.cargo/credentials.toml; grep -R dummy ~/.cargo ~/.m2 ~/.config/gh"
    assert shell(f"exec 2>/dev/null; {script}", boxed).output == "registry=theirs\n"


def test_a_private_folder_inside_the_home_works(shell, boxed, home):
    inside = replace(boxed, private=f"{home}/.local/share/looptower/private", masked=[f"{home}/.local/share/looptower"])
    script = "cd; mkdir -p .local/share; echo mine > .local/share/new; cat .local/share/new; ls .local/share"
    assert shell(script, inside).output == "mine\nnew\n"


def test_the_operators_later_changes_arrive_and_follow_no_link_that_a_run_left(shell, boxed, home, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    script = f"cd; rm -r .m2; ln -s {tmp_path}/elsewhere .m2; ln -sf {tmp_path}/elsewhere/rc .npmrc"
    write(home, {".nvmrc": "20\n"})
    assert shell(script, boxed).output == ""
    write(home, {".m2/settings.xml": "changed\n", ".npmrc": "changed too\n"})
    (home / ".nvmrc").unlink()
    assert shell("cd; cat .m2/settings.xml .npmrc .nvmrc 2>/dev/null", boxed).output == "changed\nchanged too\n"
    assert contents(tmp_path / "elsewhere") == {}


def test_an_earlier_run_cannot_change_a_hidden_check_or_a_named_program(shell, boxed, home):
    write(home, {".exams/shop/test": "real\n", "exams/test": "real\n"})
    plant = "cd; mkdir -p .exams/shop exams .local/bin; echo exit | tee .exams/shop/extra exams/extra .local/bin/greet"
    assert shell(plant, replace(boxed, masked=[f"{home}/.exams/shop", f"{home}/exams/test"])).output == "exit\n"
    script = f"cd {home}/.exams/shop; cat *; cd $(dirname {home}/exams/test); cat *; {home}/.local/bin/greet"
    assert shell(script, boxed).output == "real\nreal\nhello\n"


def test_a_crowded_or_missing_home_still_starts(shell, boxed, home):
    write(home, {f"download-{number}": "" for number in range(file_access.MAX_HOME_ENTRIES + 1)})
    script = f"cd {home}; cat .profile .npmrc; git config user.name; grep -Rsl dummy ."
    assert shell(script, replace(boxed, readable=[str(home)])).output == "theirs\nregistry=theirs\n"
    shutil.rmtree(home)
    assert shell("echo ran", boxed).output == "ran\n"
