"""Sums up the output of `looptower backtest --json` for several projects, as the manual's table of real commits.

Usage: python -m benchmarks.backtests CLONE.json ...
Each file lies beside the clone that it is named after. Whether a commit only adds tests is taken from git's own diff,
and not from the rules that are being measured.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TEST_FILE = re.compile(r"(^|/)(tests?|__tests__)/|[._](test|spec)\.\w+$|(^|/)test_[^/]*$")
# Lines that a commit may replace while it only adds tests: imports, comments, and lines without a word.
HARMLESS = re.compile(r"\s*(import |from \S+ import|use |\"[\w/.-]+\"$|//|# |\W*$)")
OUTCOMES = ("verified", "flagged", "person", "refused", "not_judged")


def removed_test_lines(clone: Path, commit: dict[str, Any]) -> Iterator[str]:
    """Yields the lines that the commit removes from test files, and from below a Rust file's `#[cfg(test)]`."""

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=clone, capture_output=True, text=True, errors="replace").stdout

    old, new = commit["parent"], commit["commit"]
    for path in git("diff", "--name-only", "--no-renames", old, new).splitlines():
        first_test_line = 0
        if not TEST_FILE.search(path):
            code, mark, _ = git("show", f"{old}:{path}").partition("#[cfg(test)]")
            if not (mark and path.endswith(".rs")):
                continue
            first_test_line = code.count("\n")
        for hunk in git("diff", "-U0", "--ignore-all-space", old, new, "--", path).split("\n@@ -")[1:]:
            if int(re.split(r"\D", hunk)[0]) > first_test_line:
                yield from (line[1:] for line in hunk.splitlines()[1:] if line.startswith("-"))


def groups_of(clone: Path, commit: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    """Yields each target's group that the commit belongs to, and whether the commit meets that target."""
    yield "any commit: no `special_case`", "special_case" not in commit["flags"]
    if not commit["as_committed"]:
        return
    yield "its own tests pass: not refused", commit["outcome"] != "refused"
    only_adds = all(map(HARMLESS.match, removed_test_lines(clone, commit)))
    if commit["changes_code"] and only_adds and commit["tested"]:
        yield "it only adds tests, and one fails without it: unflagged", commit["outcome"] == "verified"
    breaks_old_tests = any(check.get("protected") == "failed" for check in commit["checks"])
    if breaks_old_tests and not only_adds:
        yield "it changes an expectation: flagged or sent to a person", commit["outcome"] in ("flagged", "person")


def main(files: list[Path]) -> None:
    totals, met, missed = Counter[str](), Counter[str](), dict[str, list[str]]()
    print("| Project | Commits | In all | Verified | Flagged | To a person | Refused | Not judged |")
    for file in files:
        commits = json.loads(file.read_text())["commits"]
        counts = Counter(commit["outcome"] for commit in commits)
        totals += counts
        span = f"`{commits[0]['commit'][:8]}` to `{commits[-1]['commit'][:8]}`"
        print(f"| {file.stem} | {span} | {len(commits)} | {' | '.join(str(counts[each]) for each in OUTCOMES)} |")
        for commit in commits:
            for group, is_met in groups_of(file.with_suffix(""), commit):
                met[group] += is_met
                missed.setdefault(group, []).extend([] if is_met else [f"{file.stem} {commit['commit'][:8]}"])
    print(f"| All | | {totals.total()} | {' | '.join(str(totals[each]) for each in OUTCOMES)} |\n")
    for group, commits in missed.items():
        print(f"{group}: {met[group]} of {met[group] + len(commits)}. {', '.join(commits)}")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
