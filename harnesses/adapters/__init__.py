"""One adapter for each kind of harness."""

from harnesses.adapters.base import Adapter
from harnesses.adapters.claude_code import ClaudeCodeAdapter
from harnesses.adapters.command import CommandAdapter

ADAPTERS: dict[str, type[Adapter]] = {"command": CommandAdapter, "claude-code": ClaudeCodeAdapter}
