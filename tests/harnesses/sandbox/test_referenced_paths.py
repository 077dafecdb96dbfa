import tempfile
from pathlib import Path

import pytest

from harnesses.sandbox.referenced_paths import ReferencedPaths, hidden_path
from tests.support.repos import write


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        write(Path(name), {"venv/bin/python": "", "other": "", "inner.sh": f"cat {name}/other"})
        yield Path(name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sh", "# See {0}/other\nexec {0}/venv/bin/python /etc/passwd > {0}/other"),
        ("a.py", "subprocess.run(['{0}/venv/bin/python', '-V'])"),
        ("a", "#!{0}/venv/bin/python\n"),
    ],
)
def test_only_a_trusted_script_is_read_for_temporary_paths(folder, name, text):
    write(folder, {name: text.format(folder)})
    named = ReferencedPaths(programs={folder / name})
    assert named.in_scripts(lambda path: True) == {folder / "venv/bin/python"}
    assert named.in_scripts(lambda path: False) == set()


def test_scripts_are_followed_one_level(folder):
    write(folder, {"a.sh": f"sh {folder}/inner.sh"})
    assert ReferencedPaths(programs={folder / "a.sh"}).in_scripts(lambda path: True) == {folder / "inner.sh"}


def test_a_path_was_left_outside_only_if_it_exists_and_is_not_the_systems(folder):
    names = (folder / "other", folder / "gone", "/bin/sh", "pytest")
    said = [f"{folder}/inner.sh: 1: exec: {name}: not found" for name in names]
    assert list(map(hidden_path, said)) == [folder / "other", None, None, None]


def test_a_file_url_names_its_path_and_an_index_names_the_folder_around_it(folder):
    write(folder, {"index/simple/a": ""})
    named = ReferencedPaths().add_values([f"file://{folder}/index/simple/ file://{folder}/other file://{folder}/gone"])
    assert named.paths == {folder / "index", folder / "other"}
