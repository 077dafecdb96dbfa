"""The one function that replaces a file's content in one step."""

import errno
import os
import stat

import pytest

from harnesses.atomic_write import write_atomically


def test_a_write_replaces_the_file_with_an_ordinary_one_and_leaves_no_draft(tmp_path):
    file = tmp_path / "packed-refs"
    file.write_text("old")
    mode = file.stat().st_mode
    with file.open() as reader:
        write_atomically(file, os.fsdecode(b"caf\xe9\n"))
        assert reader.read() == "old"
    assert (file.read_bytes(), file.stat().st_mode) == (b"caf\xe9\n", mode)
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(("durable", "expected"), [(False, []), (True, [("file", "old"), ("folder", "new")])])
def test_a_durable_write_syncs_the_draft_before_the_rename_and_the_folder_after(
    tmp_path, monkeypatch, durable, expected
):
    file, synced = tmp_path / "result.json", []
    file.write_text("old")

    def note_sync(descriptor):
        synced.append(("folder" if stat.S_ISDIR(os.fstat(descriptor).st_mode) else "file", file.read_text()))

    monkeypatch.setattr(os, "fsync", note_sync)
    write_atomically(file, "new", durable=durable)
    assert synced == expected


def test_a_failed_write_keeps_the_old_content_and_leaves_no_draft(tmp_path, monkeypatch):
    file = tmp_path / "result.json"
    file.write_text("old")

    def fail(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        write_atomically(file, "new", durable=True)
    assert (file.read_text(), list(tmp_path.iterdir())) == ("old", [file])
