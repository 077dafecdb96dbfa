import os

from harnesses import file_lock


def test_a_lock_is_held_until_its_file_is_closed(tmp_path):
    path = tmp_path / "lock"
    assert (file_lock.is_held(path), path.exists()) == (False, False)
    with file_lock.try_acquire(path):
        assert (file_lock.is_held(path), file_lock.try_acquire(path)) == (True, None)
    assert not file_lock.is_held(path)


def test_shared_holders_keep_out_only_an_exclusive_one(tmp_path):
    path = tmp_path / "lock"
    with file_lock.acquire(path, shared=True), file_lock.acquire(path, shared=True):
        assert file_lock.try_acquire(path) is None


def test_the_end_of_a_block_frees_the_lock_though_a_copy_of_its_descriptor_is_open(tmp_path, monkeypatch):
    path = tmp_path / "lock"
    file = file_lock.acquire(path)
    monkeypatch.setattr(file_lock, "acquire", lambda _: file)
    with os.fdopen(os.dup(file.fileno()), "a"):
        with file_lock.holding(path):
            assert file_lock.is_held(path)
        assert not file_lock.is_held(path)
