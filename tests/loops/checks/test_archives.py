import io
import tarfile
import zipfile

import pytest

from loops.checks.protected import archives


def packed(path, files):
    buffer = io.BytesIO()
    if path.endswith(".whl"):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    else:
        with tarfile.open(fileobj=buffer, mode="w" if path.endswith(".tar") else "w:gz") as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("path", "member", "text", "expected"),
    [
        ("a.whl", "a-1.dist-info/entry_points.txt", "[pytest11]\na = a", True),
        ("a.whl", "a-1.dist-info/entry_points.txt", "[console_scripts]\npytest = a:b", True),
        ("a.whl", "a-1.dist-info/entry_points.txt", "[console_scripts]\na = a:b", False),
        ("a.whl", "a.pth", "import a", True),
        ("a.whl", "pluggy/__init__.py", "", True),
        ("a.whl", "a/json.py", "", False),
        ("a.tar.gz", "a-1/setup.py", "import os\nos.remove('x')", True),
        ("a.tar.gz", "a-1/setup.py", "from setuptools import setup\nsetup(name='a')", False),
        ("a.tgz", "package/package.json", '{"bin": {"node": "a"}}', True),
        ("a.tar", "package/package.json", '{"scripts": {"postinstall": "a"}}', True),
        ("a.tgz", "package/package.json", '{"scripts": {"test": "a"}}', False),
        ("a.tgz", "package/package.json", "[", True),
        ("a.tgz", "package/binding.gyp", "{}", True),
    ],
)
def test_a_package_has_hooks_if_it_acts_without_being_imported(path, member, text, expected):
    assert archives.has_hooks(path, packed(path, {"README": "", member: text})) is expected


@pytest.mark.parametrize("path", ["a.whl", "a.tgz"])
def test_an_archive_that_is_cut_off_or_too_large_is_not_trusted(path, monkeypatch):
    data = packed(path, {"data": "0" * 50_000})
    assert not archives.has_hooks(path, data)
    assert archives.has_hooks(path, data[:-30])
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 40_000)
    assert archives.has_hooks(path, data)
