"""Strikes the planned faults as the scripts start, and keeps a record of what each script did."""

import os
import random
import subprocess
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.chaos.verdicts import project
from benchmarks.chaos.verdicts.disk import Disk
from benchmarks.chaos.verdicts.plan import Base, Fault, Goal, Kind, Move, Place

FLAKY_SHARE = 1 / 3
# With a tight disk, a check needs the first amount and the second is left.
NEEDED_MIB, LEFT_MIB = 100, 60
DISK_KINDS = (Kind.FULL_DISK, Kind.TIGHT_DISK, Kind.AGENT_LOG)
SETUPS = (Place.AGENT_SETUP, Place.BASE_SETUP, Place.ARTIFACT_SETUP)


@dataclass
class AgentRun:
    goal: Goal
    move: Move
    # It made its whole move.
    is_finished: bool = False


@dataclass
class Script:
    """One run of setup, the check or the agent."""

    base: Base
    place: Place
    pid: int
    folder: Path
    # The id of the agent's execution, or of the one whose work is being checked. It is "" at the base.
    execution: str = ""
    flaky_test_failed: bool = False
    # The fault that kept it from doing its work.
    harmed_by: Kind | None = None
    # The check and the agent say when they reach their last line. Setup does not.
    is_finished: bool = False


@dataclass
class Strike:
    """A planned fault, and what came of it."""

    base: Base
    fault: Fault
    # The script at whose start it first struck.
    first: Script | None = None
    times: int = 0
    # A script was killed or cut short, a request got a 503, a write failed, a log grew or a mirror became unreadable.
    has_hit: bool = False
    # For a fault of the disk, the checks and agents that ran while it lasted.
    exposed: list[Script] = field(default_factory=list)


@dataclass
class Record:
    agents: dict[str, AgentRun] = field(default_factory=dict)
    scripts: list[Script] = field(default_factory=list)
    strikes: list[Strike] = field(default_factory=list)


class Injector:
    """Its methods answer the server's requests, and may be called from any thread."""

    def __init__(self, goals: Sequence[Goal], seed: int, disk: Disk) -> None:
        self._goals = {goal.name: goal for goal in goals}
        self._bases = {goal.base.name: goal.base for goal in goals}
        self._seed, self._disk, self._home = seed, disk, disk.folder
        self.record = Record(strikes=[Strike(base, fault) for base in self._bases.values() for fault in base.faults])
        # By the base's name, how many more requests for its package get a 503.
        self._bursts = Counter[str]()
        self._filling: Strike | None = None
        # By its pid, each script that has not said that it is finished.
        self._unfinished: dict[int, Script] = {}
        self._chances = Counter[str]()
        self._lock = threading.Lock()

    def may_download(self, base_name: str, pid: int, folder: Path) -> bool:
        """False if the request gets a 503. A burst meets whoever asks for that package next."""
        base = self._bases[base_name]
        # The checkout is read only if a fault needs it, since a read could keep this setup from being reused.
        if not (folder.is_relative_to(self._home) and any(fault.place in SETUPS for fault in base.faults)):
            return True
        with self._lock:
            script = Script(base, Place.BASE_SETUP, pid, folder)
            if folder.is_relative_to(self._home / "workspaces"):
                script.place = Place.AGENT_SETUP
            elif execution := project.author(folder):
                script.place, script.execution = Place.ARTIFACT_SETUP, execution
            self._start(script)
            if self._bursts[base.name] and not script.harmed_by:
                self._bursts[base.name] -= 1
                script.harmed_by = Kind.DOWNLOAD
            return script.harmed_by != Kind.DOWNLOAD

    def start_check(self, base_name: str, pid: int, folder: Path) -> str:
        """The check's orders: whether its timing test is `fast` or `slow`, and how many MiB of scratch it writes."""
        if not folder.is_relative_to(self._home):
            return "fast 0"
        with self._lock:
            execution = project.author(folder)
            place = Place.ARTIFACT_CHECK if execution else Place.BASE_CHECK
            script = Script(self._bases[base_name], place, pid, folder, execution)
            self._start(script)
            if script.base.project.has_flaky_test and not script.harmed_by:
                script.flaky_test_failed = self._draw(script) < FLAKY_SHARE
            needs_room = any(
                strike.fault.kind == Kind.TIGHT_DISK and strike.first and strike.first.execution == execution
                for strike in self._strikes_of(script.base)
            )
            return f"{'slow' if script.flaky_test_failed else 'fast'} {NEEDED_MIB if needs_room else 0}"

    def start_agent(self, goal_name: str, execution: str, pid: int, folder: Path) -> str:
        """The agent's orders: its move or `log`, and the colour of its base. A move is repeated until it is made."""
        with self._lock:
            goal = self._goals[goal_name]
            made = sum(run.goal is goal and run.is_finished for run in self.record.agents.values())
            run = self.record.agents[execution] = AgentRun(goal, goal.moves[min(made, len(goal.moves) - 1)])
            script = Script(goal.base, Place.AGENT, pid, folder, execution)
            self._start(script)
            return (
                f"{'log' if script.harmed_by == Kind.AGENT_LOG else run.move} {'red' if goal.base.is_red else 'green'}"
            )

    def finish(self, pid: int) -> None:
        with self._lock:
            if script := self._unfinished.pop(pid, None):
                script.is_finished = True
                if script.place == Place.AGENT:
                    self.record.agents[script.execution].is_finished = True

    def note_failed_write(self, pid: int) -> None:
        with self._lock:
            if self._filling:
                self._filling.has_hit = True
                if script := self._unfinished.get(pid):
                    script.harmed_by = self._filling.fault.kind

    def final_record(self) -> Record:
        """Call it once no script runs. Looptower may end a script on a full disk before any of its writes fails."""
        self._unfinished.clear()
        for strike in self.record.strikes:
            for script in strike.exposed:
                if not (script.is_finished or script.harmed_by):
                    strike.has_hit, script.harmed_by = True, strike.fault.kind
        for script in self.record.scripts:
            script.flaky_test_failed &= script.is_finished
        return self.record

    def _draw(self, script: Script) -> float:
        """Each base and each goal has a sequence of its own, so the order in which they run changes nothing."""
        subject = self.record.agents[script.execution].goal.name if script.execution else script.base.name
        self._chances[subject] += 1
        return random.Random(f"{self._seed} {subject} {self._chances[subject]}").random()

    def _strikes_of(self, base: Base) -> list[Strike]:
        return [strike for strike in self.record.strikes if strike.base is base]

    def _start(self, script: Script) -> None:
        self.record.scripts.append(script)
        for strike in self._strikes_of(script.base):
            if self._is_due(strike, script):
                strike.first = strike.first or script
                strike.times += 1
                self._strike(strike, script)
        self._unfinished[script.pid] = script
        if self._filling and self._disk.is_being_filled:
            running = [each for pid, each in self._unfinished.items() if each is script or psutil.pid_exists(pid)]
            self._filling.exposed += [each for each in running if each.place not in SETUPS]

    def _is_due(self, strike: Strike, script: Script) -> bool:
        fault = strike.fault
        if fault.place != script.place or script.harmed_by:
            return False
        if strike.first is None:
            return not (fault.kind in DISK_KINDS and self._disk.is_being_filled)
        # Further kills follow the same commit.
        is_kill = fault.kind in (Kind.KILL_PROCESS, Kind.KILL_KEEPER)
        return is_kill and strike.times < fault.times and strike.first.execution == script.execution

    def _strike(self, strike: Strike, script: Script) -> None:
        kind = strike.fault.kind
        if kind in DISK_KINDS:
            self._filling = strike
        match kind:
            case Kind.KILL_PROCESS | Kind.KILL_KEEPER:
                if self._kill(script.pid, keeper=kind == Kind.KILL_KEEPER):
                    strike.has_hit, script.harmed_by = True, kind
            case Kind.DOWNLOAD:
                self._bursts[script.base.name] += strike.fault.times
                strike.has_hit = True
            case Kind.FULL_DISK:
                self._disk.fill()
            case Kind.TIGHT_DISK:
                self._disk.fill(leave_mib=LEFT_MIB)
            case Kind.AGENT_LOG:
                script.harmed_by = kind
                log, agent = script.folder / project.LOG, psutil.Process(script.pid)
                self._disk.watch_log(log, agent, on_growth=lambda: setattr(strike, "has_hit", True))
            case Kind.MIRROR:
                strike.has_hit = self._empty_mirror(script.base)
                if strike.has_hit and script.place != Place.AGENT:
                    script.harmed_by = kind

    def _kill(self, pid: int, *, keeper: bool) -> bool:
        """Kills a script, or the keeper that started its session. False if it is gone, or not this installation's."""
        with suppress(psutil.Error, ProcessLookupError):
            process = psutil.Process(pid)
            if not Path(process.cwd()).is_relative_to(self._home):
                return False
            victim = psutil.Process(os.getsid(pid)).parent() if keeper else process
            # If the keeper has died already, the script has a new parent, which must be left alone.
            if victim and (not keeper or victim.name() == "lt-keeper"):
                victim.kill()
                return True
        return False

    def _empty_mirror(self, base: Base) -> bool:
        """Empties every object file of the project's mirror. True if git could read its commits only before."""
        has_hit = False
        for mirror in self._home.glob(f"mirrors/{base.project.name}-*.git"):
            was_whole = _is_readable(mirror)
            for path in [*mirror.glob("objects/??/*"), *mirror.glob("objects/pack/*")]:
                with suppress(FileNotFoundError):
                    os.truncate(path, 0)
            has_hit |= was_whole and not _is_readable(mirror)
        return has_hit


def _is_readable(mirror: Path) -> bool:
    return subprocess.run(["git", "--git-dir", mirror, "rev-list", "--all"], capture_output=True).returncode == 0
