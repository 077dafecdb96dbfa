"""What goes back from a run's copy of a login to the operator's file."""

import errno
import json
import os
import resource
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harnesses.protocol.job import Login, SandboxSpec
from harnesses.sandbox import lent_files
from harnesses.sandbox.own_files import OwnFile
from harnesses.sandbox.renewal import LentLogin, PassedLock

OWN = {"id": "me", "accessToken": "A0", "refreshToken": "R0", "expiresAt": 1}
LOGIN = {"own": OWN, "other": {"accessToken": "O0"}}


@pytest.fixture
def real(tmp_path):
    (tmp_path / "operator").mkdir()
    (path := tmp_path / "operator/auth.json").write_text(json.dumps(LOGIN))
    return path


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "auth.json"


@pytest.fixture
def lent(real, copy):
    login = LentLogin(real, OwnFile(copy.parent, Path(copy.name)), ["own"])
    login.step()
    return login


def read(path):
    return json.loads(path.read_text())


def change(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@contextmanager
def no_room(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "written",
    [
        *({"own": {"refreshToken": junk}} for junk in ("", None, True, {}, 7, "a\nb")),
        *({"own": {"expiresAt": junk}} for junk in ("soon", True, -1, float("nan"))),
        {"own": {"id": "you", "id_token": "new"}, "expiry": 2},
        {"other": {"accessToken": "O1"}},
    ],
)
def test_only_the_fields_that_a_run_was_given_change_and_keep_their_type(lent, real, copy, written):
    assert read(copy) == {"own": OWN}
    copy.write_text(json.dumps(written))
    lent.step()
    assert (read(real), list(real.parent.iterdir())) == (LOGIN, [real])


def test_the_login_from_before_the_run_can_be_recovered(lent, real, copy):
    for old, new in (("R0", "junk"), ("junk", "more")):
        change(copy, old, new)
        lent.step()
    backup = real.with_name("auth.json.before-renewal")
    assert (read(real)["own"]["refreshToken"], read(backup), backup.stat().st_mode & 0o077) == ("more", LOGIN, 0)


@pytest.mark.parametrize(("old", "new", "token"), [("O0", "O1", "R1"), ('"me"', '"I"', "R1"), ("A0", "A2", "R0")])
def test_a_renewed_token_survives_the_operators_changes_unless_they_are_to_its_entrys_tokens(
    lent, real, copy, old, new, token
):
    change(copy, "R0", "R1")
    change(real, old, new)
    expected = json.loads(real.read_text().replace("R0", token))
    lent.step()
    assert (read(real), read(copy)) == (expected, {"own": expected["own"]})


def test_a_renewed_token_waits_while_the_operators_file_is_half_written(lent, real, copy):
    change(copy, "R0", "R1")
    for text in ("", json.dumps(LOGIN)):
        real.write_text(text)
        lent.step()
    assert read(real)["own"]["refreshToken"] == "R1"


def test_signing_out_reaches_the_run_and_is_not_undone(lent, real, copy):
    change(copy, "R0", "R1")
    real.unlink()
    lent.step()
    assert not real.exists() and not copy.exists()


@pytest.mark.parametrize("is_mounted", [False, True])
def test_a_full_disk_leaves_the_login_whole_and_the_token_is_saved_later(lent, real, copy, monkeypatch, is_mounted):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "The folder around a mounted file is read-only")

    if is_mounted:
        monkeypatch.setattr(Path, "touch", refuse)
    change(copy, "R0", "R1")
    with pytest.raises(OSError, match="too large"), no_room(real.stat().st_size + 5):
        lent.step()
    assert read(real) == LOGIN
    lent.step()
    assert read(real) == LOGIN | {"own": OWN | {"refreshToken": "R1"}}


def test_a_lock_that_a_dead_process_left_is_taken_over(tmp_path):
    for name in ("outside", "inside"):
        (tmp_path / name).mkdir()
    os.utime(tmp_path / "outside", (1, 1))
    lock = PassedLock(OwnFile(tmp_path, Path("outside")), OwnFile(tmp_path, Path("inside")))
    lock.keep_only(lock.wanted())
    assert (tmp_path / "outside").stat().st_mtime > 1


def test_of_runs_that_start_with_an_expired_token_one_renews_it_for_the_others(real, tmp_path, monkeypatch):
    login = Login(folders=[real.parent], renewed={real: None}, locks=[real.with_name("lock")])
    waits, sleep, found = threading.Event(), lent_files.time.sleep, []
    monkeypatch.setattr(lent_files.time, "sleep", lambda seconds: (waits.set(), sleep(seconds)))

    def begin(name, stack):
        stack.enter_context(lent_files._login(SandboxSpec(str(tmp_path / name)), login, tmp_path))
        return next((tmp_path / name).rglob("auth.json"))

    with ExitStack() as stack:
        first = begin("first", stack)
        second = threading.Thread(target=lambda: found.append(read(begin("second", stack))["own"]))
        second.start()
        assert waits.wait(30)
        first.write_text(json.dumps({"own": (renewed := OWN | {"refreshToken": "R1", "expiresAt": 2**50})}))
        second.join()
    assert found == [renewed]
