"""The program that sends one task to a UHP server and follows it to its end.

A runner starts it, and starts it again after a crash. Its job is the first line of stdin, and a second line asks it to
stop. It writes JSON lines for the adapter. It creates a task only once: any repeated request carries the same
idempotency key and body, and is sent only while the server should still know that key.
"""

import hashlib
import json
import os
import random
import sys
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from harnesses.adapters import base
from harnesses.adapters.uhp import client, find_task, messages
from harnesses.adapters.uhp.client import Failure, NoAnswer, Refusal
from harnesses.adapters.uhp.messages import part
from harnesses.adapters.uhp.task_record import Record
from harnesses.protocol import run_folder
from harnesses.protocol.job import Cause, Job, Result, Status

T = TypeVar("T")

FINAL_STATUSES = ("completed", "incomplete", "failed", "cancelled")
# Seconds. Servers need not say how long they keep an idempotency key, and one server is known to keep it for an hour.
KEY_LIFETIME = 50 * 60
# Seconds between polls. The pause grows from the first value to the second.
FIRST_PAUSE, LONGEST_PAUSE = 0.2, 5.0
# How often a lost task is searched for. A server may list a task only seconds after accepting it.
MAX_SEARCHES = 8
SESSION_GONE = ("response_not_found", "session_expired", "harness_mismatch")


class Uncertain(Exception):
    """The task may exist on the server, but its outcome cannot be learned."""


class Task:
    """One task on a server, with the record on disk from which a later process can continue."""

    def __init__(self, job: Job, stopping: threading.Event) -> None:
        assert job.remote is not None
        self.job, self.remote, self.stopping = job, job.remote, stopping
        self.folder = Path(job.remote.folder)
        self.server = client.Server(job.remote.url, job.remote.token)
        self.digest = hashlib.sha256(json.dumps([job.remote.url, job.remote.token]).encode()).hexdigest()
        self.capabilities: frozenset[str] = frozenset()
        self.record: Record
        self.pause = FIRST_PAUSE

    def run(self) -> dict[str, Any]:
        """Sends the task or finds it again, waits for its end, and returns the outcome. Raises Uncertain."""
        if (earlier := Record.load(self.folder)) is None:
            try:
                self._begin()
            except Failure as failure:
                return self._save_outcome(
                    Result(Status.FAILED, failure.cause, str(failure), retry_after=failure.retry_after)
                )
        elif earlier.outcome:
            return earlier.outcome
        elif earlier.server != self.digest:
            raise Uncertain("The harness's address or token was changed while its task ran.")
        else:
            self.record = replace(earlier, reconciled=True)
            self.capabilities = self._retry_read(self.server.discover).capabilities
        if not self.record.id:
            self._find()
        return self._collect_outcome(self._follow())

    def _begin(self) -> None:
        """Checks the server and sends the task. Raises a Failure only if no task was created."""
        self.capabilities = self.server.discover().capabilities
        if self.remote.commit and (
            lacks := [name for name in client.FILE_CAPABILITIES if name not in self.capabilities]
        ):
            raise Refusal(f"The server lacks {' and '.join(lacks)}, so the repository cannot be worked on there.")
        self.server.require_harness(self.remote.harness_id)
        earlier = self.job.resume if self.job.resume and "sessions" in self.capabilities else {}
        try:
            self._send(earlier)
        except Refusal as refusal:
            if not (earlier and refusal.code in SESSION_GONE):
                raise
            _notice(base.CONVERSATION_GONE)
            self._send({})

    def _send(self, earlier: dict[str, Any]) -> None:
        if self.stopping.is_set():
            raise Refusal("The task was never sent.")
        self.record = Record(str(uuid.uuid4()), self.digest, time.time(), session_id=earlier.get("session_id", ""))
        run_folder.write(
            self.folder / run_folder.REQUEST, messages.request(self.job, self.record, earlier.get("id")), durable=True
        )
        self.record.save(self.folder)
        try:
            self._post()
        except NoAnswer as error:
            _notice(f"{error} The task may have been accepted, so it is looked for.")
            self.record.reconciled = True

    def _post(self) -> None:
        key = self.record.key if "idempotency" in self.capabilities else ""
        response = self.server.post("responses", body=(self.folder / run_folder.REQUEST).read_bytes(), key=key)
        if not (isinstance(response.get("id"), str) and response["id"]):
            raise NoAnswer("The server's reply has no id.")
        self._adopt(response["id"])

    def _adopt(self, task_id: str) -> None:
        self.record.id, self.pause = task_id, FIRST_PAUSE
        self.record.save(self.folder)
        _emit(event=["task", {"id": task_id, "reconciled": self.record.reconciled}])

    def _find(self) -> None:
        """Learns the id of a task whose reply was lost, by searching or by sending it again. Raises Uncertain."""
        searches = 0
        while not self.record.id:
            try:
                if found := self._search():
                    self._adopt_one(found)
                elif self._may_replay():
                    self._replay()
                elif (searches := searches + 1) >= (MAX_SEARCHES if "session_listing" in self.capabilities else 1):
                    self._give_up("The reply was lost, the task was not found, and sending it again is not safe.")
                else:
                    self._wait()
            except NoAnswer as error:
                self._wait(error.retry_after)

    def _search(self) -> list[str]:
        with suppress(Refusal):
            if "session_listing" in self.capabilities:
                record = self.record
                return find_task.tasks_with(self.server, record.marker, self.remote.harness_id, record.session_id)
        return []

    def _adopt_one(self, found: list[str]) -> None:
        if len(found) > 1:
            for task_id in found:
                with suppress(Failure):
                    self.server.post("responses", task_id, "cancel")
            raise Uncertain(f"The server has {len(found)} tasks for this run. Each was asked to stop.")
        self._adopt(found[0])

    def _may_replay(self) -> bool:
        is_fresh = 0 <= time.time() - self.record.sent_at < KEY_LIFETIME
        # If the first request never arrived, a replay starts the work, which nobody wants after a cancel.
        return "idempotency" in self.capabilities and is_fresh and not self.stopping.is_set()

    def _replay(self) -> None:
        try:
            self._post()
        except Refusal as refusal:
            if refusal.cause not in (Cause.RATE_LIMITED, Cause.UNAVAILABLE):
                self._give_up(f"The reply was lost, and asking for the same task again failed. {refusal}")
            self._wait(refusal.retry_after)

    def _give_up(self, why: str) -> None:
        if self.record.session_id:
            with suppress(Failure):
                self.server.post("sessions", self.record.session_id, "cancel")
        raise Uncertain(why)

    def _follow(self) -> dict[str, Any]:
        """Polls until the task has ended. Closing a stream cancels the task on some servers, so none is opened."""
        is_cancelled = False
        while True:
            if self.stopping.is_set() and not is_cancelled:
                with suppress(Failure):
                    self.server.post("responses", self.record.id, "cancel")
                    is_cancelled = True
            response = self._retry_read(lambda: self.server.get("responses", self.record.id))
            if response.get("status") in FINAL_STATUSES:
                return response
            self._wait()

    def _retry_read(self, request: Callable[[], T]) -> T:
        """Repeats a read-only request while the server is unavailable or rate-limited.

        The runner ends the wait at the run's deadline.
        """
        while True:
            try:
                return request()
            except Failure as failure:
                if isinstance(failure, client.TooLarge) or failure.cause not in (Cause.RATE_LIMITED, Cause.UNAVAILABLE):
                    raise Uncertain(f"The task {self.record.id} can no longer be read. {failure}") from None
                self._wait(failure.retry_after)

    def _wait(self, asked: float | None = None) -> None:
        # A server says nothing while its agent works, so an empty message keeps the runner's silence limit from ending
        # the run.
        _emit()
        if self.stopping.is_set():
            time.sleep(0.5)
        else:
            self.stopping.wait(min(asked or 0, 60) + self.pause * random.uniform(0.8, 1.2))
        self.pause = min(self.pause * 1.5, LONGEST_PAUSE)

    def _collect_outcome(self, response: dict[str, Any]) -> dict[str, Any]:
        session_id, result = str(part(response, "metadata").get("session_id") or ""), messages.result(response)
        if self.record.session_id not in ("", session_id):
            _notice("The server opened a new session in place of the one to resume.")
        for event in messages.events(response):
            _emit(event=event)
        if self.remote.wants_patch and (fault := self._fetch_patch(response, session_id)):
            _notice(fault)
            result = Result(Status.FAILED, Cause.UNFINISHED, fault) if result.status is Status.FINISHED else result
        return self._save_outcome(
            replace(result, salvaged=self.record.reconciled),
            message=messages.closing_message(response)[-base.MAX_MESSAGE :],
            model=str(response.get("model") or ""),
            usage=part(response, "usage"),
            session={"id": self.record.id, "session_id": session_id},
        )

    def _fetch_patch(self, response: dict[str, Any], session_id: str) -> str:
        """Saves the agent's patch in the run's folder. Returns "" on success, or else why there is no patch.

        It uses only the server's ids, never a file name or an address that the server gives.
        """
        name = f"{messages.name_of(self.record)}.patch"
        found = [each for each in messages.citations(response) if str(each.get("filename")).endswith(name)]
        try:
            if not found and session_id:
                listed = messages.objects(
                    self._retry_read(lambda: self.server.get("sessions", session_id, "files"))["files"]
                )
                found = [each for each in listed if str(each.get("filename")).endswith(name)]
            if not found:
                return f"The agent did not write {name}, so none of its work came back."
            ids = str(found[-1].get("container_id")), str(found[-1].get("file_id") or found[-1].get("id"))
            patch = self._retry_read(
                lambda: self.server.fetch("GET", ("containers", ids[0], "files", ids[1], "content"))
            )
        except (Uncertain, KeyError) as error:
            return f"The patch could not be fetched, so none of the agent's work came back. {error}"
        (self.folder / run_folder.PATCH).write_bytes(patch)
        return ""

    def _save_outcome(self, result: Result, **facts: Any) -> dict[str, Any]:
        fields = ("status", "cause", "detail", "retry_after", "salvaged")
        outcome = {"result": {name: getattr(result, name) for name in fields}, **facts}
        if record := Record.load(self.folder):
            replace(record, outcome=outcome).save(self.folder)
        return outcome


def _emit(**fields: Any) -> None:
    print(json.dumps(fields), flush=True)


def _notice(text: str) -> None:
    _emit(event=["notice", {"text": text}])


def _listen(stopping: threading.Event) -> None:
    for _ in sys.stdin:
        stopping.set()
    # The runner is gone. The next one goes on from the record.
    os._exit(1)


def main() -> None:
    job, stopping = Job.load(json.loads(sys.stdin.readline())), threading.Event()
    threading.Thread(target=_listen, args=[stopping], daemon=True).start()
    try:
        _emit(outcome=Task(job, stopping).run())
    except Uncertain as error:
        _emit(outcome={"result": {"status": Status.UNKNOWN, "cause": Cause.NONE, "detail": str(error)}})
    # The listener holds stdin, which a normal exit would wait for.
    os._exit(0)


if __name__ == "__main__":
    main()
