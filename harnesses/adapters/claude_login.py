"""The parts of Claude Code's own folder, as a sandbox treats them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harnesses.jobs import Login

# What a later Claude Code, outside the sandbox, would run or obey. A missing one is made, or the agent could make it.
OBEYED_FILES = {"settings.json": "{}\n", "settings.local.json": "{}\n", "CLAUDE.md": ""}
OBEYED_FOLDERS = ("hooks", "plugins", "commands", "agents", "skills", "rules", "output-styles", "agent-memory", "local")
# What conversations leave behind. Some of it, such as a shell snapshot, is also run.
OF_CONVERSATIONS = (
    *("projects", "sessions", "session-env", "shell-snapshots", "file-history", "todos", "tasks", "teams", "plans"),
    *("debug", "paste-cache", "backups", "ide"),
)


def prepare(env: Mapping[str, str]) -> Login:
    home = Path(env.get("HOME", "/"))
    moved = env.get("CLAUDE_CONFIG_DIR")
    folder = Path(moved or home / ".claude")
    if not folder.is_absolute():
        return Login()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = folder.resolve()
    for name in (*OBEYED_FOLDERS, *OF_CONVERSATIONS):
        with suppress(FileExistsError):
            (folder / name).mkdir(mode=0o700)
    for name, text in OBEYED_FILES.items():
        with suppress(FileExistsError), (folder / name).open("x") as file:
            file.write(text)
    # The login and its locks are dot files. Any other entry may be a script that the settings name.
    others = [path for path in folder.iterdir() if not path.name.startswith(".") or path.name == ".git"]
    return Login(
        writable=[Path(moved)] if moved else [home / ".claude", home / ".claude.json"],
        read_only=[path for path in others if not path.is_symlink() and path.suffix != ".lock"],
        per_goal=[folder / name for name in OF_CONVERSATIONS],
        masked=[path for path in [folder / "history.jsonl"] if not path.is_symlink()],
    )
