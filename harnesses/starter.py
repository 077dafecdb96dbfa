"""Runs a loop's services to their end, then the program that needs them, and reports on both.

In a sandbox it is the first process, which nothing inside can kill. It is run by its path, without site packages.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

_PR_SET_DUMPABLE = 4


class Starter:
    def __init__(self, reports: int) -> None:
        self.reports = reports
        self.stopping = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)

    def _on_signal(self, *_: object) -> None:
        self.stopping = True

    def report(self, **news: object) -> None:
        os.write(self.reports, json.dumps(news).encode() + b"\n")

    def services(self, services: dict[str, Any], checkout: str, log: int) -> bool:
        """Whether the program may begin."""
        try:
            process = subprocess.Popen(
                ["/bin/sh", "-c", services["script"]],
                cwd=checkout,
                env=services["env"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            code = process.wait(services["timeout"])
            failure = f"exited with {code if code > 0 else 128 - code}" if code else ""
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            failure = f"timed out after {services['timeout']:g} s"
        except (OSError, ValueError) as error:
            failure = f"could not start ({error})"
        if failure and not self.stopping:
            self.report(services_failed=f"The services script {failure}.")
        return not (self.stopping or (failure and services["required"]))

    def program(self, command: list[str], checkout: str, env: dict[str, str]) -> None:
        try:
            process = subprocess.Popen(command, cwd=checkout, env=env, start_new_session=True)
        except (OSError, ValueError) as error:
            self.report(could_not_start=why_not_started(command[0], checkout, env, error))
            return
        self.report(began=True, pid=process.pid)
        # Leaving before the last descendant would take the sandbox down, and with it their time to end cleanly.
        with suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == process.pid and process.returncode is None:
                    process.returncode = os.waitstatus_to_exitcode(status)
                    self.report(exit_code=process.returncode)


def why_not_started(program: str, cwd: str, env: Mapping[str, str], error: Exception) -> str:
    if isinstance(error, OSError) and error.filename == cwd:
        return f"Could not start {program} in {cwd}: {error.strerror}."
    # The system gives the same error for a missing program and for a missing interpreter.
    if isinstance(error, FileNotFoundError):
        for folder in [""] if "/" in program else os.get_exec_path(env):
            with suppress(OSError), Path(cwd, folder, program).open("rb") as file:
                line = file.readline(512)
                if line.startswith(b"#!"):
                    name = line[2:].replace(b"\t", b" ").strip(b" \n").partition(b" ")[0].decode(errors="replace")
                    hint = " The file has CRLF line ends; save it with LF." if name.endswith("\r") else ""
                    return f"Could not start {program}: the interpreter on its #! line, {name!r}, was not found.{hint}"
    return f"Could not start {program}: {getattr(error, 'strerror', error)}."


def main() -> None:
    orders, reports, log = map(int, sys.argv[1:])
    if sys.platform == "linux":
        import ctypes

        # Otherwise the program could read the services' secrets here, or write its own report, through /proc.
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    starter = Starter(reports)
    with os.fdopen(orders, "rb") as source:
        order = json.load(source)
    if not order["services"] or starter.services(order["services"], order["checkout"], log):
        starter.program(order["command"], order["checkout"], order["env"])


if __name__ == "__main__":
    main()
