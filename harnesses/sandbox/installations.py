"""Says which files a program needs besides itself, from the way that it is installed. Nothing is run."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from harnesses.sandbox import places

PROGRAM_FOLDERS = ("bin", "sbin", "libexec")
# The folder of a version manager holds its versions, its shims and its choice of version, and no logins.
_MANAGER = re.compile(r".*?/(\.(pyenv|rbenv|nodenv|goenv|jenv|nvm|asdf|sdkman|volta|fnm)|share/(mise|fnm|nvm))(?=/|$)")
_BASE = re.compile(r"(?m)^home\s*=\s*(/.*?)\s*$")
# If the folder above `bin` has one of these, it is somebody's project, and only PARTS of it are shown.
_PROJECT_MARKS = {".git", ".env", "pyproject.toml", "setup.py", "Gemfile", "go.mod", "Cargo.toml", "composer.json"}
_INSTALLATION_MARKS = {"lib", "lib64", "libexec", "pyvenv.cfg"}
PARTS = (*PROGRAM_FOLDERS, "lib", "lib64", "include", "share", "pyvenv.cfg")
HOMEBREW_PARTS = ("Cellar", "Caskroom", "opt", "etc", "Frameworks", "Library")
NODE_PARTS = ("package.json", "node_modules", "dist", "build", "lib", "src")
# The versions that a program keeps apart from itself, relative to the home. Each is shown alone, so that a run can
# install another beside them.
VERSIONS = {"rustup": ".rustup/toolchains", "uv": ".local/share/uv/python", "go": "sdk"}


def around(folder: Path, crowded: Collection[str]) -> list[Path] | None:
    """Returns the installation that a folder of programs belongs to, or None if it belongs to none."""
    if manager := _MANAGER.match(str(folder)):
        return [Path(manager[0])]
    if "node_modules" in folder.parts:
        return [Path(*folder.parts[: folder.parts.index("node_modules") + 1])]
    if "Cellar" in folder.parts:
        folder = Path(*folder.parts[: folder.parts.index("Cellar")], "bin")
    if folder.name not in (*PROGRAM_FOLDERS, "shims"):
        return None
    prefix = folder.parent
    if str(prefix) in crowded or len(prefix.parts) <= 2:
        # `pip install --user` and npm put a program's code in ~/.local/lib.
        libraries = [Path(entry) for entry in places.entries(prefix / "lib")] if prefix.name == ".local" else []
        is_environment = str(prefix) not in crowded and os.access(prefix / "lib", os.F_OK)
        return [folder, *libraries, *(prefix / name for name in PARTS if is_environment)]
    names = {entry.name for entry in places.entries(prefix)}
    if "Cellar" in names:
        return [prefix / name for name in (*PARTS, *HOMEBREW_PARTS) if name in names]
    if folder.name == "shims" and not names.isdisjoint(("versions", "installs")):
        return [prefix]
    # A tool's own folder in the home, such as ~/.cargo, is where it keeps its login too.
    is_tools_own = prefix.name.startswith(".") and "pyvenv.cfg" not in names
    if names & _INSTALLATION_MARKS and not names & _PROJECT_MARKS and not is_tools_own:
        return [prefix]
    return [folder, *(prefix / name for name in PARTS if name in names)]


def node_package(script: Path, crowded: Collection[str]) -> Iterator[Path]:
    """Yields the code of the Node package that a script belongs to, with the packages that it can import."""
    if script.suffix in (".js", ".mjs", ".cjs", ".ts"):
        folders = [folder for folder in script.parents if str(folder) not in crowded]
        for folder in [folder for folder in folders if os.access(folder / "package.json", os.F_OK)][:1]:
            yield from (folder / name for name in NODE_PARTS)
        yield from (folder / "node_modules" for folder in folders)


def base_interpreter(environment: Path) -> Path | None:
    """Returns the folder of the Python that a virtual environment was made from, or None if this is no such thing."""
    found = _BASE.search(_text(environment / "pyvenv.cfg"))
    return Path(found[1]) if found else None


def editable_code(environment: Path) -> Iterator[Path]:
    """Yields the packages and modules of a virtual environment's editable installs, without the rest of a project."""
    for library in places.entries(environment / "lib"):
        for entry in places.entries(f"{library.path}/site-packages"):
            if entry.name.endswith(".pth"):
                for folder in re.findall(r"(?m)^/.*", _text(Path(entry))):
                    yield from (Path(each) for each in places.entries(folder) if _is_importable(each))
            elif entry.name.startswith("__editable__") and entry.name.endswith("finder.py"):
                mapping = "".join(re.findall(r"(?m)^MAPPING\b.*", _text(Path(entry))))
                for name in re.findall(r"'(/[^']+)'", mapping):
                    yield from (Path(name), Path(f"{name}.py"))


def versions_of(program: str, home: Path) -> list[Path]:
    """Returns the toolchains that the program has installed in the home."""
    found = places.entries(home / VERSIONS[program])
    return [Path(each) for each in found if os.access(f"{each.path}/bin", os.F_OK) and not each.name.startswith(".")]


def _is_importable(entry: os.DirEntry[str]) -> bool:
    return entry.name.endswith((".py", ".egg-info")) or os.access(f"{entry.path}/__init__.py", os.F_OK)


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return os.fsdecode(path.read_bytes()).replace("\0", "")
    return ""
