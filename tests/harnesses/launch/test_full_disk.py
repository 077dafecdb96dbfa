"""A limit on the runner's file sizes stands in for a full disk."""

import re

import psutil
import pytest

from harnesses import control
from harnesses.protocol.job import Caps, Cause, Result, Status
from harnesses.protocol.journal import Journal, read
from harnesses.runner import write_result
from harnesses.text.redaction import Redactor
from tests.harnesses.runner.test_spend import line
from tests.harnesses.support import living, sleepers, wait_for

pytestmark = pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux's prlimit")

WAIT = "echo $PPID; echo $$ > all; mv all pids; until [ -e go ]; do sleep 0.02; done"


def room(runner, size):
    runner.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))


def test_the_cap_holds_and_the_result_comes_once_there_is_room(execution, checkout):
    flood = f"yes {'x' * 999} | head -n 3000"
    run = execution(f"{WAIT}; {flood}; echo '{line(cost=1)}'; sleep 600", caps=Caps(60, 60, cost=500_000)).start()
    runner, pids = run.runner(), sleepers(checkout)
    # This cuts a line in two, and is too little for a result.
    room(runner, (run.folder / "journal.jsonl").stat().st_size + 20)
    (checkout / "go").touch()
    wait_for(lambda: not living(pids))
    assert control.collect(run.folder) is None
    room(runner, psutil.RLIM_INFINITY)
    result = run.result()
    assert (result.cause, result.usage.cost, result.salvaged) == (Cause.SPEND, 1_000_000, False)
    [notice] = run.data("notice")
    lost = re.fullmatch("([0-9,]+) of the run's events could not be recorded: File too large.", notice["text"])[1]
    assert int(lost.replace(",", "")) + len(run.printed()) == 3002
    assert run.data("usage")[-1]["cost"] == 1_000_000


def test_a_result_that_fits_says_what_the_journal_lacks(execution, checkout):
    run = execution(f"{WAIT}; yes oops | head -n 500 >&2; sleep 600", silence=2).start()
    room(run.runner(), 4096)
    (checkout / "go").touch()
    assert run.result().cause is Cause.SILENCE
    assert "events could not be recorded" in run.result().detail


def test_room_that_comes_just_before_the_result_loses_no_event(tmp_path):
    later = tmp_path / "later"

    class RoomAfterTheFirstTry(Journal):
        def flush(self):
            super().flush()
            later.mkdir(exist_ok=True)

    journal = RoomAfterTheFirstTry(later / "journal", Redactor([]))
    journal.add("notice", {"text": "Kept."})
    write_result.deliver(later, Result(Status.FINISHED), journal)
    assert control.collect(later).detail == ""
    assert [entry.data for entry in read(later / "journal", 0)[0]] == [{"text": "Kept."}]
    assert sorted(path.name for path in later.iterdir()) == ["journal", "result.json"]


def test_the_wait_for_room_is_bounded(tmp_path):
    journal = Journal(tmp_path / "journal", Redactor([]))
    with pytest.raises(FileNotFoundError):
        write_result.deliver(tmp_path / "unwritable", Result(Status.FINISHED), journal, timeout=0.1)
