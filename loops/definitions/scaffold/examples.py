"""The example definitions that come with Looptower, as the start of a new loop."""

import re
from dataclasses import dataclass
from pathlib import Path

from loops.definitions.rewriting import as_yaml


@dataclass(frozen=True)
class Example:
    name: str
    source: str

    @property
    def purpose(self) -> str:
        """The comment on the example's second line, which says what it is for."""
        return self.source.split("\n")[1].removeprefix("# ")

    def filled_in(self, name: str, repository: str, harness: str) -> str:
        """Returns the example's text with this name, repository and harness. Reviewers get the same harness."""
        source = self.source
        values = {"name": name, "repository": repository, "harness": harness, "    reviewer": harness}
        for key, value in values.items():
            source = re.sub(f"(?m)^{key}: .*", f"{key}: {as_yaml(value)}".replace("\\", r"\\"), source)
        return source


def read(folder: Path) -> dict[str, Example]:
    """Returns the examples in the folder by name, with the shortest first."""
    found = [Example(path.stem, path.read_text(encoding="utf-8")) for path in folder.glob("*.md")]
    return {each.name: each for each in sorted(found, key=lambda each: len(each.source))}
