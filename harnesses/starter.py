"""Runs a loop's services to their end, then the program that needs them, and reports on both.

In a sandbox it is the first process, which nothing inside can kill. It is run by its path, without site packages.
"""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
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
            self.report(could_not_start=f"Could not start {command[0]}: {getattr(error, 'strerror', error)}.")
            return
        self.report(began=True, pid=process.pid)
        # Leaving before the last descendant would take the sandbox down, and with it their time to end cleanly.
        with suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == process.pid and process.returncode is None:
                    process.returncode = os.waitstatus_to_exitcode(status)
                    self.report(exit_code=process.returncode)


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
