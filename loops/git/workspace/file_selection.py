"""Decides which of a checkout's new files belong in the artifact, and lists those that are left out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from pathspec import GitIgnoreSpec

from loops.git.objects import Store, TreeEntry, hash_name
from loops.git.scan import folders_of, is_within
from loops.git.workspace import tool_caches
from loops.git.workspace.agent_index import read_index
from loops.git.workspace.excludes import has_original_git
from loops.git.workspace.ignores import IgnoreRule, Ignores, read_rules
from loops.git.workspace.manifest import Manifest

# If more files than this are left out of a folder that setup or the checks made, the folder is listed instead.
MAX_NAMES_PER_FOLDER = 20


@dataclass(frozen=True)
class Patterns:
    """The new files that get special treatment, as gitignore patterns unless a comment says otherwise."""

    # The files that the checks write. They are left out, and listed as left out.
    leave_out: Sequence[str] = ()
    # Where the checks write their JUnit and coverage reports. Those are left out without mention.
    reports: Sequence[str] = ()
    # No ignore rule applies to these.
    keep: Sequence[str] = ()
    # The paths, not patterns, in a patch that the agent returned. If one is ignored, it is listed as left out.
    patched: Sequence[str] = ()


class Selection:
    """Selects the new files that `git status` shows the agent, except tools' caches and what setup or checks wrote."""

    def __init__(
        self,
        checkout: Path,
        scratch: Path,
        store: Store,
        manifest: Manifest,
        parent: Mapping[str, TreeEntry],
        patterns: Patterns,
    ) -> None:
        self._checkout, self._manifest, self._parent, self._patterns = checkout, manifest, parent, patterns
        self._rules_now = Ignores(store, scratch / "rules-now", partial(read_rules, checkout), manifest.excludes)
        self._rules_given = Ignores(store, scratch / "rules-given", manifest.ignore_rules.get, manifest.excludes)
        self._leave_out = GitIgnoreSpec.from_lines(patterns.leave_out)
        self._reports = GitIgnoreSpec.from_lines(patterns.reports)
        self._keep = GitIgnoreSpec.from_lines(patterns.keep)
        self._index = read_index(checkout, hash_name(manifest.base))
        self._staged = self._index.paths - parent.keys()
        self._staged_folders = folders_of(self._staged)
        self._patched = {*patterns.patched, *folders_of(patterns.patched)}
        self._setup_files = set(manifest.setup_files)
        self._setup_folders = {*manifest.setup_folders, *manifest.ignored_setup_folders}
        # The paths that the agent asked for, with `git add -f` or with a negation that names them.
        self.requested: set[str] = set()
        self._requested_folders: set[str] = set()
        self._output_folders: set[str] = set()
        self._left_out: set[str] = set()

    def admit(self, paths: dict[str, bool]) -> list[str]:
        """Takes new paths, each with whether it is a folder. Returns the files to store and the folders to enter."""
        rules = self._rules_now.match(paths)
        ignored = {path: is_folder for path, is_folder in paths.items() if rules[path].ignores}
        always_ignored = self._rules_given.ignored(ignored)
        self._note_requested_folders(paths, rules)
        admitted = []
        for path, is_folder in paths.items():
            is_staged = path in (self._staged_folders if is_folder else self._staged)
            # `git add -A` stages tools' caches too, so only a staged path that is ignored must have been added on
            # purpose.
            if rules[path].unignores_by_name or (is_staged and path in always_ignored):
                self.requested.add(path)
                admitted.append(path)
            elif path in ignored and not is_staged and not self._is_kept(path, is_folder):
                if path not in always_ignored or path in self._patched:
                    self._note_ignored(path, is_folder)
            elif is_folder:
                if self._admit_folder(path):
                    admitted.append(path)
            elif self._admit_file(path):
                admitted.append(path)
        return admitted

    def is_output(self, path: str) -> bool:
        """Whether the checks write a file at this path."""
        return self._leave_out.match_file(path) or self._reports.match_file(path)

    def newly_ignored(self, earlier_work: Iterable[str]) -> set[str]:
        """Returns the files that an earlier iteration added and the agent has since ignored. They count as left out."""
        unstaged = {path: False for path in earlier_work if path not in self._staged and not self._is_kept(path, False)}
        ignored = self._rules_now.ignored(unstaged)
        ignored -= self._rules_given.ignored(dict.fromkeys(ignored, False))
        self._left_out |= ignored
        return ignored

    def untracked(self, tracked: Iterable[str]) -> set[str]:
        """Returns those of the base's files that the agent has both removed from its index and ignored."""
        if not (self._index.is_complete and has_original_git(self._checkout)):
            return set()
        return self._rules_now.ignored({path: False for path in tracked if path not in self._index.paths})

    def note_left_out(self, path: str) -> None:
        """Lists the path as left out: the artifact does not have what the checkout has there."""
        self._left_out.add(path)

    def left_out(self) -> list[str]:
        """Returns the sorted paths that were left out. A folder's path ends in a slash."""
        folders = self._setup_folders | self._output_folders
        groups = defaultdict(list)
        for path in self._left_out:
            groups[min(folders_of([path]) & folders, key=len, default="")].append(path)
        names = []
        for folder, paths in groups.items():
            names += [f"{folder}/"] if folder and len(paths) > MAX_NAMES_PER_FOLDER else paths
        return sorted(names)

    def _admit_folder(self, path: str) -> bool:
        if tool_caches.is_tool_cache(self._checkout, path, True):
            if tool_caches.may_be_handwritten(self._checkout, path) and not is_within(path, self._setup_folders):
                self.note_left_out(f"{path}/")
            return False
        if path not in self._staged_folders and tool_caches.ignores_itself(self._checkout / path):
            return False
        if self.is_output(f"{path}/"):
            self._output_folders.add(path)
        return True

    def _admit_file(self, path: str) -> bool:
        if tool_caches.is_tool_cache(self._checkout, path, False) or self._is_report(path) or self._is_from_setup(path):
            return False
        if is_within(path, self._requested_folders):
            return True
        # `ignored_setup_folders` is not tested here. Such a folder is entered only if the agent removed its ignore
        # rule, which shows that the agent wants the files.
        if self.is_output(path) or is_within(path, self._manifest.setup_folders):
            self.note_left_out(path)
            return False
        return True

    def _note_ignored(self, path: str, is_folder: bool) -> None:
        """Lists an ignored path as left out, since the agent may have meant to hand it in.

        Tools' caches, reports and what setup made are not listed.
        """
        if tool_caches.is_tool_cache(self._checkout, path, is_folder) or path in self._setup_folders:
            return
        if is_folder:
            self.note_left_out(f"{path}/")
        elif not (self._is_report(path) or self._is_from_setup(path) or path in self._setup_files):
            self.note_left_out(path)

    def _note_requested_folders(self, paths: dict[str, bool], rules: dict[str, IgnoreRule]) -> None:
        self._requested_folders |= {
            path for path, is_folder in paths.items() if is_folder and rules[path].unignores_by_name
        }
        # A folder that came with earlier work is not new, so `admit` is never asked about it.
        if outputs := [path for path, is_folder in paths.items() if not is_folder and self.is_output(path)]:
            above = self._rules_now.match(dict.fromkeys(folders_of(outputs) - self._parent_folders, True))
            self._requested_folders |= {path for path, rule in above.items() if rule.unignores_by_name}

    @cached_property
    def _parent_folders(self) -> set[str]:
        return folders_of(self._parent)

    def _is_kept(self, path: str, is_folder: bool) -> bool:
        return self._keep.match_file(f"{path}/x" if is_folder else path)

    def _is_report(self, path: str) -> bool:
        """Whether the file is a check's JUnit or coverage report.

        A pattern with a wildcard or a folder can also match other files, so in that case the content decides.
        """
        if f"/{path}" in self._patterns.reports:
            return True
        return self._reports.match_file(path) and tool_caches.is_report(self._checkout / path)

    def _is_from_setup(self, path: str) -> bool:
        """Whether the file is in a folder that setup made, and has not changed since."""
        if not is_within(path, self._setup_folders):
            return False
        return (self._checkout / path).lstat().st_ctime_ns <= self._manifest.setup_ended_ns
