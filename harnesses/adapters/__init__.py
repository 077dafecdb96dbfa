"""One adapter for each kind of harness."""

from harnesses.adapters.acp.adapter import AcpAdapter
from harnesses.adapters.base import Adapter
from harnesses.adapters.claude.adapter import ClaudeCodeAdapter
from harnesses.adapters.codex.adapter import CodexAdapter
from harnesses.adapters.command import CommandAdapter
from harnesses.adapters.uhp.adapter import UhpAdapter

ADAPTERS: dict[str, type[Adapter]] = {
    "command": CommandAdapter,
    "claude-code": ClaudeCodeAdapter,
    "codex": CodexAdapter,
    "acp": AcpAdapter,
    "uhp": UhpAdapter,
}
