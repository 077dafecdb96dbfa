"""What is known of one task, kept on disk so that another process can find the task again."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from harnesses.protocol import run_folder


@dataclass
class Record:
    # The idempotency key. The prompt opens with it too, which is how a session is recognised.
    key: str
    # A digest of the server's address and the token. If either changed, a task that exists would look lost.
    server: str
    sent_at: float
    id: str = ""
    session_id: str = ""
    # True if the task had to be found again, after a lost reply or a crash.
    reconciled: bool = False
    # Set once the task is known to have ended, or never to have begun.
    outcome: dict[str, Any] | None = None

    @property
    def marker(self) -> str:
        return f"[attempt:{self.key}]"

    def save(self, folder: Path) -> None:
        run_folder.write(folder / run_folder.TASK, asdict(self), durable=True)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        fields = run_folder.read(folder / run_folder.TASK)
        return cls(**fields) if fields else None
