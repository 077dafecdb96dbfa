"""Real runs against small caps, with each sandbox and with none."""

import fcntl
import json
import re
import sys
from dataclasses import replace

import pytest

from harnesses.protocol.containment import ResourceCaps
from harnesses.protocol.job import Cause, SandboxSpec, Services, Status, ToolRail, ToolRails
from harnesses.runner import rail_verdict
from harnesses.sandbox.registry import SANDBOXES
from tests.harnesses.adapters.test_claude_code_events import CALL, INIT, assistant, result, tool_result
from tests.harnesses.support import wait_for
from tests.support import greedy, needs
from tests.support.greedy import MB, PAST_CAPS, python, slowly

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")

# Long enough for a run under a small cap to be measured, whatever else the machine does.
STAY = "time.sleep(1.5)"


@pytest.fixture(params=["none", *(backend.name for backend in SANDBOXES)])
def capped(request, tmp_path):
    spec = SandboxSpec(str(tmp_path / "private"), backend=needs.sandbox_backend(request.param))
    return lambda **caps: replace(spec, caps=ResourceCaps(**caps))


@pytest.fixture
def bare(tmp_path):
    return lambda **caps: SandboxSpec(str(tmp_path / "private"), caps=ResourceCaps(**caps))


def holding(script):
    """Every process of the script shares one lock, so the lock is free only when all have ended."""
    take = python("import fcntl; fcntl.flock(9, fcntl.LOCK_EX)")
    return f"exec 9> lock; {take}; {script}"


def assert_nothing_is_left(checkout):
    with (checkout / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.mark.parametrize("key", PAST_CAPS)
def test_an_agent_past_a_cap_is_ended_with_its_cause_while_another_finishes(execution, capped, checkout, tmp_path, key):
    script, cap, words = PAST_CAPS[key]
    (beside := tmp_path / "beside").mkdir()
    spec = replace(capped(**{key: cap}), private=str(tmp_path / "private-beside"))
    other = execution("touch began; until [ -e go ]; do sleep 0.1; done", checkout=str(beside), sandbox=spec).start()
    wait_for((beside / "began").exists)
    ended = execution(holding(script), sandbox=capped(**{key: cap})).start().result()
    assert (ended.status, ended.cause) == (Status.LIMITED, Cause.RESOURCE_CAP)
    advice = f"To raise the cap, set `limits.{key}` in LOOP.md."
    assert re.fullmatch(rf"The run was ended when it {words}\. {advice}", ended.detail)
    assert_nothing_is_left(checkout)
    (beside / "go").touch()
    assert other.result().status is Status.FINISHED


@pytest.mark.parametrize("key", PAST_CAPS)
def test_a_command_past_a_cap_has_no_exit_code_and_is_no_fault_of_the_machine(shell, capped, checkout, key):
    script, cap, words = PAST_CAPS[key]
    outcome = shell(holding(f"echo so far; {script}"), capped(**{key: cap}))
    assert re.search(words, outcome.past_cap)
    assert (outcome.exit_code, outcome.timed_out, outcome.machine_fault) == (None, False, "")
    assert outcome.output == "so far\n"
    assert_nothing_is_left(checkout)
    assert rail_verdict.verdict(outcome, may_block=True) == (
        "blocked",
        f"The rail's script gave no answer. {outcome.past_cap}",
    )


def with_a_rail(execution, checkout, spec, *, rail, then):
    """Starts an agent that makes one tool call and goes on with `then`, while a rail's script judges that call."""
    said = "".join(f"{json.dumps(event)}\n" for event in (INIT, assistant(CALL), tool_result("ok")))
    (checkout / "said").write_text(said)
    (checkout / "last").write_text(f"{json.dumps(assistant('Done.', 'm2'))}\n{json.dumps(result())}\n")
    rails = ToolRails([ToolRail("slow", "after_tool", script=rail)], folder=str(checkout), sandbox=spec)
    return execution(f"cat said; {then}; cat last", kind="claude-code", sandbox=spec, rails=rails).start()


def test_the_caps_hold_while_the_runner_waits_for_a_rail(execution, bare, checkout):
    then = f"until [ -e judging ]; do sleep 0.05; done; {greedy.EATS_MEMORY}"
    run = with_a_rail(
        execution, checkout, bare(memory=64 * MB), rail="touch judging; sleep 30; touch judged", then=then
    )
    assert run.result().cause is Cause.RESOURCE_CAP
    assert not (checkout / "judged").exists()


def test_a_rails_script_and_the_agent_each_have_caps_of_their_own(execution, bare, checkout):
    holds = python("held = b'x' * 60 * MB; time.sleep(2.5)")
    run = with_a_rail(execution, checkout, bare(memory=100 * MB), rail=f"{holds}; echo judged", then=holds)
    assert run.result().status is Status.FINISHED
    assert [entry["detail"] for entry in run.data("rail")] == ["judged"]


def test_services_count_towards_the_caps(shell, capped):
    services = Services(f"echo starting; {greedy.EATS_MEMORY}", 60, {}, True)
    outcome = shell("true", replace(capped(memory=64 * MB), services=services))
    assert "of memory" in outcome.past_cap
    assert (outcome.output, outcome.could_not_run, outcome.machine_fault) == ("starting\n", "", "")


# Each of 16 processes keeps handing over to a child in a new session.
HOPPING = """
for _ in range(4):
    os.fork()
while time.time() < until and not os.fork():
    os.setsid()
    time.sleep(0.002)
"""
# A tree of 40 processes, each in a session of its own, in which every parent replaces a child that is killed.
REFILLING = """
depth = children = 0
while time.time() < until:
    if depth == 3:
        time.sleep(0.5)
    elif children == 3:
        os.wait()
        children -= 1
    elif os.fork():
        children += 1
    else:
        os.setsid()
        depth, children = depth + 1, 0
"""


@pytest.mark.parametrize("loop", [HOPPING, REFILLING], ids=["hopping", "refilling"])
def test_a_fork_loop_that_is_hard_to_kill_is_ended(shell, capped, checkout, loop):
    script = python(f"until = time.time() + 20{loop}")
    outcome = shell(holding(f"{script}; sleep 50"), capped(processes=8))
    assert "processes at once" in outcome.past_cap
    assert_nothing_is_left(checkout)


def test_the_memory_of_all_processes_is_added_up(shell, bare):
    workers = python("os.fork(); os.fork(); own = b'x' * 30 * MB; time.sleep(50)")
    assert "of memory" in shell(workers, bare(memory=100 * MB)).past_cap


@pytest.mark.parametrize(
    "code",
    [
        pytest.param("held = b'x' * 60 * MB; os.fork(); os.fork(); os.fork()", id="forked workers"),
        pytest.param("held = mmap.mmap(-1, 2000 * MB)", id="untouched"),
        pytest.param(
            "file = os.memfd_create('shared'); os.ftruncate(file, 60 * MB); held = mmap.mmap(file, 0)\n"
            "for _ in range(60): held.write(b'x' * MB)\n"
            "os.fork(); held.find(b'y', 0)",
            id="a file in memory that is mapped too",
        ),
    ],
)
def test_memory_that_is_shared_counts_once_and_what_costs_none_not_at_all(shell, bare, code):
    outcome = shell(python(f"{code}\n{STAY}"), bare(memory=100 * MB))
    assert (outcome.exit_code, outcome.past_cap) == (0, "")


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(slowly("os.write(file, b'x' * 5 * MB)", "file = os.memfd_create('held')"), id="a file"),
        pytest.param(slowly("held.write(b'x' * 5 * MB)", "held = mmap.mmap(-1, 150 * MB)"), id="a mapping"),
    ],
)
def test_shared_memory_with_no_name_is_memory(shell, bare, script):
    assert "of memory" in shell(script, bare(memory=64 * MB)).past_cap


@pytest.mark.parametrize("folder", ["/dev/shm", "/var/tmp"])
def test_closed_files_in_the_tmpfs_folders_of_bubblewrap_are_memory(shell, bare, folder):
    spec = replace(bare(memory=64 * MB), backend=needs.sandbox_backend("bubblewrap"))
    assert "of memory" in shell(f"head -c 150M /dev/zero > {folder}/litter; sleep 50", spec).past_cap


def test_a_deleted_file_that_is_still_open_is_disk(shell, capped):
    script = slowly("os.write(file, b'x' * 10 * MB)", "file = os.open('gone', os.O_CREAT | 1); os.unlink('gone')")
    assert "to disk" in shell(script, capped(disk=32 * MB)).past_cap


def test_temporary_files_are_disk_even_if_the_command_ends_at_once(shell, capped):
    outcome = shell(python("open(os.environ['TMPDIR'] + '/big', 'wb').write(b'x' * 150 * MB)"), capped(disk=32 * MB))
    assert (outcome.exit_code, "to disk" in outcome.past_cap) == (None, True)


def test_holes_further_names_older_files_and_the_writes_of_others_are_not_disk(shell, bare, checkout, tmp_path):
    (checkout / "older").write_bytes(b"x" * 40 * MB)
    shell("sleep 0.1", bare())
    own = python("open('sparse', 'wb').truncate(2000 * MB); open('one', 'wb').write(b'x' * 20 * MB)")
    elsewhere = python(f"open('{tmp_path}/elsewhere', 'wb').write(b'x' * 100 * MB)")
    outcome = shell(f"{own}; ln one two; ln one three; {elsewhere}", bare(disk=32 * MB))
    assert (outcome.exit_code, outcome.past_cap) == (0, "")
