"""Tells the machine's failures from those of the work and of Looptower's own code."""

import errno
import os
import re
from pathlib import Path

from django.conf import settings

from harnesses.launch import disk_watch
from harnesses.launch.shell_command import Outcome
from loops.errors import MachineFault
from loops.git.errors import GitError
from loops.installation import disk

# The system errors that are a fault of the machine, whatever the step was doing.
ERRORS = (errno.EROFS, errno.EIO, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ESTALE)
# The same errors as git words them, and git or one of its children being killed by SIGHUP, INT, KILL or TERM.
GIT_ERRORS = re.compile(
    "|".join([*map(os.strerror, ERRORS), "Out of memory", r"(exit status -|died of signal )(1|2|9|15)\b"])
)
# How make, npm and Cargo report a child that was killed, before they exit with a code of their own.
KILLED_CHILD = re.compile(
    r"^g?make(\[\d+\])?: \*\*\* .*\b(Killed|Terminated|Error (137|143))\b|^npm (error|ERR!) signal SIG(KILL|TERM)"
    r"|process didn't exit successfully: .*\(signal: (9|15), SIG",
    re.MULTILINE,
)
NOT_WRITABLE = re.compile("Read-only file system|Permission denied|EROFS|EACCES", re.IGNORECASE)
# A step that fails removes what it had written, so its report of a full disk is believed with up to this much free.
LOW_SPACE_AFTER_A_STEP_BYTES = 4096 * disk_watch.MIB


class OutOfRoom(MachineFault):
    """The disk, its inodes or a quota ran out."""


def fault_of_command(subject: str, outcome: Outcome) -> MachineFault | None:
    """Returns the machine fault that made a command fail, or None. `subject` names the command in the message."""
    if outcome.room_left:
        return OutOfRoom(f"{subject} ran out of disk space on {settings.HOST}, with {outcome.room_left}.")
    if outcome.exit_code == 0 or outcome.past_cap:
        return None
    if disk.confirms(outcome.output):
        return OutOfRoom(f"{subject} needed more disk space than {settings.HOST} could give it ({disk.room()}).")
    if outcome.machine_fault:
        return MachineFault(f"{subject} got no result on {settings.HOST}. {outcome.machine_fault}")
    if outcome.exit_code and KILLED_CHILD.search(outcome.output[-1000:]):
        return MachineFault(f"{subject} got no result on {settings.HOST}. A program that it ran was killed.")
    if fault := _unwritable_home():
        return fault
    home = Path.home()
    refusals = [line for line in outcome.output.splitlines() if f"{home}/" in line and NOT_WRITABLE.search(line)]
    if refusals and outcome.sandbox == "none" and not os.access(home, os.W_OK):
        return MachineFault(f"{subject} failed because the home folder {home} on {settings.HOST} cannot be written.")
    return None


def fault_behind(error: Exception) -> MachineFault | None:
    """The machine's fault that made a step raise this error, if any."""
    if isinstance(error, MachineFault):
        return error
    if fault := _unwritable_home():
        return fault
    if disk.room().has_run_out or disk.confirms(str(error), plausible_below=LOW_SPACE_AFTER_A_STEP_BYTES):
        return OutOfRoom(f"The disk of {settings.HOST} ran out of space. {error}")
    if _is_from_the_system(error):
        return MachineFault(f"The machine {settings.HOST} failed. {error}")
    return None


def _is_from_the_system(error: Exception) -> bool:
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in ERRORS):
        return True
    message = str(error)
    # Git passes on the errors of the repository's server, which are not this machine's.
    if not isinstance(error, OSError | GitError) or "remote:" in message:
        return False
    return bool(GIT_ERRORS.search(message) or ("Permission denied" in message and str(settings.HOME) in message))


def _unwritable_home() -> MachineFault | None:
    error = disk_watch.write_error(Path(settings.HOME))
    if error is None:
        return None
    kind = OutOfRoom if error.errno in disk.NO_ROOM_ERRORS else MachineFault
    return kind(f"Looptower's home {settings.HOME} on {settings.HOST} cannot be written: {error.strerror}.")
