"""Says how a sandbox shows each part of an agent's own folder, such as ~/.claude.

Settings and plugins are read-only, because the agent would later load them outside the sandbox. Missing ones are
created first, so that the agent cannot create them. Each goal has its own folders for conversations. The credentials
are shared and writable, because once one run has renewed a token, only the new token works.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from harnesses.protocol.job import Login

CLAUDE_FILES = {"settings.json": "{}\n", "settings.local.json": "{}\n", "CLAUDE.md": ""}
CLAUDE_FOLDERS = ("hooks", "plugins", "commands", "agents", "skills", "rules", "output-styles", "agent-memory", "local")
CLAUDE_CONVERSATIONS = (
    *("projects", "sessions", "session-env", "shell-snapshots", "file-history", "todos", "tasks", "teams", "plans"),
    *("debug", "paste-cache", "backups", "ide"),
)
CODEX_FILES = {"config.toml": "", "AGENTS.md": ""}
CODEX_FOLDERS = ("rules", "skills", "plugins", "prompts", "hooks")
CODEX_CONVERSATIONS = ("sessions", "archived_sessions", "shell_snapshots", "thread-writer-locks", "memories", "log")


def claude(env: Mapping[str, str]) -> Login:
    """Returns how a sandbox shows Claude Code's own files, and creates those that are missing."""
    home, moved = home_of(env), env.get("CLAUDE_CONFIG_DIR")
    folder = _create_missing(Path(moved or home / ".claude"), (*CLAUDE_FOLDERS, *CLAUDE_CONVERSATIONS), CLAUDE_FILES)
    if folder is None:
        return Login()
    # The login and its locks are dot files. Any other entry may be a script that the settings name.
    others = [path for path in folder.iterdir() if not path.name.startswith(".") or path.name == ".git"]
    return Login(
        writable=[Path(moved)] if moved else [home / ".claude", home / ".claude.json"],
        read_only=_existing_non_links(path for path in others if path.suffix != ".lock"),
        per_goal=[folder / name for name in CLAUDE_CONVERSATIONS],
        masked=_existing_non_links([folder / "history.jsonl"]),
    )


def codex(env: Mapping[str, str]) -> Login:
    """Returns how a sandbox shows Codex's own files, and creates those that are missing."""
    named = Path(env.get("CODEX_HOME") or home_of(env) / ".codex")
    folder = _create_missing(named, (*CODEX_FOLDERS, *CODEX_CONVERSATIONS), CODEX_FILES)
    if folder is None:
        return Login()
    return Login(
        writable=[named],
        read_only=_existing_non_links(folder / name for name in (*CODEX_FILES, *CODEX_FOLDERS, "hooks.json")),
        per_goal=[folder / name for name in CODEX_CONVERSATIONS],
        masked=_existing_non_links([folder / "history.jsonl", *folder.glob("*.sqlite*")]),
    )


def of_folders(env: Mapping[str, str], writable: Iterable[str], read_only: Iterable[str]) -> Login:
    """Returns a Login with `writable` folders and `read_only` paths, both given relative to the home."""
    home = home_of(env)
    return Login(
        writable=[home / name for name in writable if _create_missing(home / name, (), {})],
        read_only=_existing_non_links((home / name).parent.resolve() / Path(name).name for name in read_only),
    )


def home_of(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME", "/"))


def _create_missing(folder: Path, folders: Iterable[str], files: Mapping[str, str]) -> Path | None:
    """Creates the folder and its missing entries. Returns its real path, or None if the path is not absolute."""
    if not folder.is_absolute():
        return None
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = folder.resolve()
    for name in folders:
        with suppress(FileExistsError):
            (folder / name).mkdir(mode=0o700)
    for name, text in files.items():
        with suppress(FileExistsError), (folder / name).open("x") as file:
            file.write(text)
    return folder


def _existing_non_links(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if path.exists() and not path.is_symlink()]
