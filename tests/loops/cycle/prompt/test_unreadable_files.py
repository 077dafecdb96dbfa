"""A file that an agent hands back is never taken for empty because it could not be read."""

import errno
import os
from types import SimpleNamespace

import pytest

from loops.cycle.execute import agent_files


@pytest.fixture
def read_with(tmp_path, monkeypatch):
    """Reads the files while opening the report fails. Root may read any file, so the error is injected."""

    def read(number):
        real_open = os.open

        def failing_open(path, *args, **options):
            if str(path).endswith("report.md"):
                raise OSError(number, os.strerror(number))
            return real_open(path, *args, **options)

        monkeypatch.setattr(os, "open", failing_open)
        return agent_files.read(SimpleNamespace(folder=tmp_path), str)

    return read


def test_a_fault_of_the_disk_is_an_error(read_with):
    with pytest.raises(OSError, match="Input/output"):
        read_with(errno.EIO)


def test_a_forbidden_file_is_named(read_with):
    assert read_with(errno.EACCES).unreadable == ["$LOOPTOWER_REPORT_FILE"]
