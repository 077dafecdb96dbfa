"""Works out which package manager a JavaScript project uses, in which version, and whether it needs a newer Node."""

import re
import subprocess
from dataclasses import dataclass

from loops.definitions.scaffold.manifests import read_json, read_text, table
from loops.definitions.scaffold.recipe import Project

LOCK_FILES = {
    "pnpm": ("pnpm-lock.yaml",),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
# The major version of each tool that writes a lock file with this version in it.
PNPM_OF_LOCK = {"5": "7", "6": "8"}
YARN_OF_LOCK = {"4": "2", "5": "3", "6": "3"}
DECLARED = re.compile(r"(npm|pnpm|yarn|bun)@\^?(\d[\w.-]*)")


@dataclass(frozen=True)
class Installer:
    """A package manager, and the folder in which it installs: the project's own, or the root of its workspace."""

    name: str
    # Empty for the npm that comes with Node.
    version: str
    home: Project
    is_locked: bool

    @property
    def is_berry(self) -> bool:
        """Whether it is Yarn 2 or later, which may make no `node_modules`."""
        return self.name == "yarn" and self.version.split(".")[0] not in ("0", "1")

    @property
    def package(self) -> str:
        """The npm package that provides it, or "" if none is needed."""
        return self.version and f"{'@yarnpkg/cli-dist' if self.is_berry else self.name}@{self.version}"

    @property
    def install(self) -> str:
        if self.name == "npm":
            return f"npm {'ci' if self.is_locked else 'install --no-package-lock'} --no-audit --no-fund"
        if self.is_berry:
            return f"yarn install {'--immutable' if self.is_locked else '--no-immutable'}"
        unlocked = "--no-save" if self.name == "bun" else "--no-lockfile"
        return f"{self.name} install {'--frozen-lockfile' if self.is_locked else unlocked}"


def installer_of(project: Project) -> Installer:
    home = next((above for above in project.upwards() if _installs(above, project)), project)
    package = read_json(home.folder / "package.json")
    engine = table(package, "devEngines", "packageManager")
    declared = DECLARED.match(str(package.get("packageManager") or f"{engine.get('name')}@{engine.get('version')}"))
    name = declared[1] if declared else next((name for name, files in LOCK_FILES.items() if home.has(*files)), "npm")
    version = declared[2] if declared else _version_for_lock(name, read_text(home.folder / LOCK_FILES[name][0]))
    return Installer(name, version, home, home.has(*LOCK_FILES[name]))


def _installs(above: Project, project: Project) -> bool:
    """Whether an install in the folder `above` covers the project."""
    if above == project:
        return any(project.has(*files) for files in LOCK_FILES.values())
    return above.has("pnpm-workspace.yaml") or "workspaces" in read_json(above.folder / "package.json")


def _version_for_lock(name: str, lock: str) -> str:
    if name == "pnpm":
        found = re.search(r"lockfileVersion: ['\"]?(\d+)", lock)
        return PNPM_OF_LOCK.get(found[1] if found else "", "10")
    if name == "yarn":
        found = re.search(r"^__metadata:\n +version: (\d+)", lock, re.MULTILINE)
        return YARN_OF_LOCK.get(found[1], "4") if found else "1"
    return "1" if name == "bun" else ""


def newer_node(project: Project, installer: Installer) -> str:
    """Returns the npm package of the Node that the project asks for, if this machine's is older. Otherwise ""."""
    wanted = [22] if installer.name == "pnpm" and re.match(r"1[1-9]\b", installer.version) else []
    for folder in (project.folder, installer.home.folder):
        engines = str(table(read_json(folder / "package.json"), "engines").get("node", ""))
        for text in (engines, read_text(folder / ".nvmrc"), read_text(folder / ".node-version")):
            lowest = [re.match(r"[\s>=^~v]*(\d{1,3})\b", choice) for choice in text.split("||")]
            wanted.append(min(int(found[1]) if found else 0 for found in lowest))
    needed = max(wanted)
    # Only even versions get long-term support.
    return f"node@{needed + needed % 2}" if needed and 0 < _installed_node() < needed else ""


def _installed_node() -> int:
    """Returns the major version of the Node on PATH, or 0 if there is none."""
    try:
        printed = subprocess.run(["node", "--version"], capture_output=True, text=True, timeout=20, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    found = re.match(r"v(\d+)", printed)
    return int(found[1]) if found else 0
