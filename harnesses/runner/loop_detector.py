"""Detects an agent that repeats itself. It reads only the run's events, so the log shows why it decided."""

import hashlib
from collections import Counter
from typing import Any

from harnesses.protocol import tool_calls
from harnesses.text.normalize import normalize_line

# Only this many characters at each end of a tool's result are compared.
COMPARED_CHARACTERS = 8000


class LoopDetector:
    """Sets `diagnosis` once the agent has repeated a call and its result, or hit one rail, `limit` times."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        # The identity and a short description of each call that awaits its result, by the call's id.
        self._open: dict[str, tuple[str, str]] = {}
        self._seen: set[bytes] = set()
        # How often each call gave each result since the agent last did or learned anything new.
        self._repeats: Counter[bytes] = Counter()
        self._blocks: Counter[str] = Counter()
        self.diagnosis = ""

    def see(self, kind: str, data: dict[str, Any]) -> None:
        """Takes one event of the run."""
        if self.diagnosis:
            return
        if kind == "tool_call":
            self._open[data["id"]] = tool_calls.identity(data), _shortened(f"{data['name']} {data['summary']}")
            tool_calls.forget_oldest(self._open)
        elif kind == "tool_result" and data["id"] in self._open:
            self._count(*self._open.pop(data["id"]), data["text"])
        elif kind == "rail" and data["status"] == "blocked":
            self._blocks[data["name"]] += 1
            if self._blocks[data["name"]] >= self._limit:
                self.diagnosis = (
                    f"The agent ran into the rail `{data['name']}` {self._limit} times, "
                    f"last with `{_shortened(data['call'])}`. {_shortened(data['detail'])}"
                )

    def _count(self, identity: str, call: str, result: str) -> None:
        compared = (
            result
            if len(result) <= 2 * COMPARED_CHARACTERS
            else result[:COMPARED_CHARACTERS] + result[-COMPARED_CHARACTERS:]
        )
        lines = "\n".join(map(normalize_line, compared.splitlines()))
        key = hashlib.sha256(f"{identity} {lines}".encode(errors="replace")).digest()
        if key not in self._seen:
            self._seen.add(key)
            self._repeats.clear()
        self._repeats[key] += 1
        if self._repeats[key] >= self._limit:
            self.diagnosis = (
                f"The agent made the call `{call}` {self._limit} times with the same result, and tried nothing new "
                f"in between. The result: {_shortened(result) or 'no output.'}"
            )


def _shortened(text: str) -> str:
    words = " ".join(text[:1000].split())
    return words if len(words) <= 200 else f"{words[:199]}…"
