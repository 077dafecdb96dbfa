"""The detached process that runs one agent. `control.start` launches it, with the checkpoint lock already held."""

import json
import os
import shutil
import sys
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from harnesses import files
from harnesses.adapters import ADAPTERS
from harnesses.delivery import deliver
from harnesses.estimates import Estimator
from harnesses.jobs import Caps, Cause, Job, Result, Status, Surroundings, Usage
from harnesses.journal import Journal
from harnesses.output import Lines, plain
from harnesses.processes import CouldNotStart, Identity, Keeper, new_mark
from harnesses.redaction import Redactor
from harnesses.runs import Program, Run
from harnesses.spend import SpendCap

MAX_MESSAGE = 64 * 1024
MAX_DETAIL = 2000
MAX_SERVICES_OUTPUT = 1500
# How much of a silent agent's time can go uncounted if the runner dies.
PROGRESS_INTERVAL = 5.0
SLOW_WRITE = 0.05


class Runner:
    def __init__(self, folder: Path, job: Job, keeper: Keeper) -> None:
        self.folder = folder
        self.job = job
        self.keeper = keeper
        self.began = time.monotonic()
        self.redactor = Redactor(job.redact)
        self.journal = Journal(folder / files.JOURNAL, self.redactor)
        self.adapter = ADAPTERS[job.kind](job)
        self.lines = {name: Lines(name, self.adapter.max_line, self.redactor) for name in ("stdout", "stderr")}
        self.usage: Usage | None = None
        self.reported: Usage | None = None
        self.estimator = Estimator()
        self.cap = SpendCap(job.caps)
        self.saved = Result(Status.INTERRUPTED)
        self.known: set[Identity] = set()
        self.current: Run
        self.opened = False

    def run(self) -> Result:
        scratch = self.folder / files.SCRATCH
        try:
            result = self._attempt(scratch)
            if result.status is Status.FAILED and (reason := self.adapter.start_over()):
                self.journal.add("notice", {"text": reason})
                result = self._attempt(scratch)
        except CouldNotStart as error:
            result = Result(Status.FAILED, Cause.COULD_NOT_START, str(error))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        self.estimator.finish()
        self._reprice()
        if self.estimator.failed:
            self.journal.add("notice", {"text": "The price table could not be read, so there is no estimate."})
        if (self.journal.full or self.journal.incomplete) and self.usage:
            self.journal.add("usage", asdict(self.usage), even_if_full=True)
        self._save(final=True)
        return self._complete(result)

    def _attempt(self, scratch: Path) -> Result:
        if stop := self._asked_to_stop():
            return stop
        if not (self.job.command or self.adapter.default_command):
            raise CouldNotStart("The harness has no command.")
        launch = self.adapter.launch()
        prompt = _private_file(scratch / "prompt.md", self.job.prompt)
        own = {"LOOPTOWER_PROMPT_FILE": str(prompt), "LOOPTOWER_EXECUTION_ID": self.job.id}
        surroundings = replace(self.job.surroundings, readable=[*self.job.surroundings.readable, str(prompt)])
        program = Program(
            launch.command,
            self.job.checkout,
            launch.env | self.job.env | own,
            surroundings,
            # A file, unlike a pipe, cannot block either side, whatever its size and whether or not it is read.
            stdin=_private_file(scratch / "stdin", launch.stdin),
            login=self.adapter.login,
        )
        self.opened = False
        with Run(self.keeper, program, self.redactor, self._on_output) as self.current:
            stop = self._watch(self.current)
        run, exit_code = self.current, self.current.exit_code
        if stop and stop.cause is Cause.SPEND and exit_code == 0:
            # It had exited by itself before the kill arrived.
            stop = None
        if stop := stop or (self.cap.result if self.cap.went_on else None):
            return replace(stop, exit_code=exit_code)
        if exit_code is None:
            if run.services_failure and surroundings.services and surroundings.services.required:
                return Result(Status.FAILED, Cause.SERVICES_FAILED, self._note_services(run))
            raise CouldNotStart(run.why_not_begun())
        self._open()
        result = replace(self.adapter.conclude(exit_code), exit_code=exit_code)
        return replace(result, blocker=_blocker(self._safe(self.adapter.message))) if exit_code >= 0 else result

    def _open(self) -> None:
        """Records, once, that the agent has begun."""
        if self.opened or self.current.began is None:
            return
        self.opened = True
        if self.current.services_failure:
            self._note_services(self.current)
        for event in self.adapter.opening():
            self.journal.add(*event)

    def _note_services(self, run: Run) -> str:
        text = f"{run.services_failure}\n{run.services_output()[-MAX_SERVICES_OUTPUT:]}".strip()
        self.journal.add("notice", {"text": text})
        return text

    def _watch(self, run: Run) -> Result | None:
        """Returns when the agent has ended: with the reason if the runner ended it, otherwise with None."""
        tree = run.tree
        while not run.ended:
            if self._spent(run):
                run.kill()
                return self.cap.result
            self._open()
            if tree.known != self.known:
                with suppress(OSError):
                    files.write(self.folder / files.PROCESSES, sorted(tree.known))
                    self.known = tree.known
            self._save()
            if stop := self._asked_to_stop() or self.adapter.hopeless or self._past_a_cap(run):
                run.hold(False)
                tree.terminate(cut_short=lambda: time.monotonic() >= self.cap.until)
                return stop
            run.pump(self.cap.until - time.monotonic())
        return None

    def _spent(self, run: Run) -> bool:
        """Whether the agent must end now. Under a cap on money, it waits while its tokens cannot be priced yet."""
        if time.monotonic() >= self.cap.until:
            return True
        estimator = self.estimator
        if self.job.caps.cost is not None and estimator.behind:
            run.hold(True, spared=estimator.lookup.process.pid if estimator.lookup else None)
        estimator.poll()
        self._reprice()
        if time.monotonic() >= self.cap.until:
            return True
        if not estimator.behind:
            run.hold(False)
        return False

    def _reprice(self) -> None:
        if self.reported and (usage := self.estimator.priced(self.reported)) != self.usage:
            self.usage = usage
            self.cap.measure(usage, time.monotonic(), self.adapter.closing)
            self.journal.add("usage", asdict(usage))

    def _asked_to_stop(self) -> Result | None:
        cancel = self.folder / files.CANCEL
        asked = (files.read(cancel) or Status.CANCELLED) if cancel.exists() else None
        asked = asked or (Status.INTERRUPTED if self.keeper.signalled else None)
        if not asked:
            return None
        detail = "The run was cancelled." if asked == Status.CANCELLED else "The run was ended from outside."
        return Result(Status(asked), detail=detail)

    def _past_a_cap(self, run: Run) -> Result | None:
        now, caps = time.monotonic(), self.job.caps
        if now - self.began >= caps.seconds:
            return Result(Status.LIMITED, Cause.DEADLINE, f"The run reached its time limit of {caps.seconds:g} s.")
        if run.began is not None and not run.on_hold and now - max(run.began, run.tree.last_output) >= caps.silence:
            return Result(Status.LIMITED, Cause.SILENCE, f"The agent was silent for {caps.silence:g} s.")
        return None

    def _on_output(self, stream: str, chunk: bytes) -> None:
        self._open()
        now = time.monotonic()
        for line in self.lines[stream].feed(chunk):
            for event in self.adapter.parse(line):
                self.journal.add(*event)
            for charge in self.adapter.charges:
                self.estimator.add(charge)
            self.adapter.charges.clear()
            if self.adapter.usage and self.adapter.usage != self.reported:
                self.reported = self.adapter.usage
                self.usage = self.estimator.priced(self.reported)
                self.cap.report(self.usage, now, self.adapter.closing)
                self.journal.add("usage", asdict(self.usage))
        self.estimator.expect(self.adapter.expected_model)
        self._save()

    def _save(self, *, final: bool = False) -> None:
        """Progress goes first, so that it is never behind what the journal shows."""
        if self.cap.until - time.monotonic() < SLOW_WRITE and not final:
            # The agent is about to be ended, and waiting for the disk would give it time for more.
            return
        now = self._measured(self.saved)
        changed = (now.usage, now.session) != (self.saved.usage, self.saved.session)
        if changed or now.seconds - self.saved.seconds >= PROGRESS_INTERVAL:
            # A full disk must not end the runner, or nothing would bound the agent. The next save tries again.
            with suppress(OSError):
                files.write_result(self.folder / files.PROGRESS, now, durable=False)
                self.saved = now
        self.journal.flush()

    def _measured(self, result: Result) -> Result:
        usage = self.usage and replace(self.usage, model=self._safe(self.usage.model)[:MAX_DETAIL])
        return replace(result, usage=usage, session=self.adapter.session, seconds=time.monotonic() - self.began)

    def _complete(self, result: Result) -> Result:
        return replace(
            self._measured(result),
            sandbox=self.job.surroundings.kind,
            detail=" ".join(self._safe(result.detail).split())[:MAX_DETAIL],
            message=self._safe(self.adapter.message).strip()[-MAX_MESSAGE:],
        )

    def _safe(self, text: str) -> str:
        return self.redactor.text(plain(text))


def _blocker(message: str) -> str:
    last = message.rstrip().rpartition("\n")[2].strip()
    if not last.startswith("BLOCKED:"):
        return ""
    return last.removeprefix("BLOCKED:").strip()[:MAX_DETAIL] or "The agent gave no reason."


def _private_file(path: Path, text: str) -> Path:
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        path.write_bytes(text.encode(errors="replace"))
    except OSError as error:
        raise CouldNotStart(f"Could not write the prompt: {error.strerror}.") from error
    return path


def main() -> None:
    folder = Path(sys.argv[1])
    # If the worker dies while it sends the job, this fails and the id stays free.
    fields = json.load(sys.stdin.buffer)
    job = Job(**fields | {"caps": Caps(**fields["caps"]), "surroundings": Surroundings.load(fields["surroundings"])})
    if (folder / files.STARTED).exists() or (folder / files.RESULT).exists():
        sys.exit("This execution was already started or abandoned.")
    mark = new_mark()
    started = {"mark": mark, "at": time.time(), "sandbox": job.surroundings.kind}
    files.write(folder / files.STARTED, started, durable=True)
    if os.fork():
        os._exit(0)
    if job.kind in ADAPTERS:
        runner = Runner(folder, job, Keeper(mark))
        deliver(folder, runner.run(), runner.journal)
    else:
        result = Result(Status.FAILED, Cause.COULD_NOT_START, f"There is no harness of kind {job.kind!r}.")
        files.write_result(folder / files.RESULT, result)


if __name__ == "__main__":
    main()
