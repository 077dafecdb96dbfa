"""The example definitions that come with Looptower, as the start of a new loop."""

import json
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Example:
    name: str
    source: str

    @property
    def purpose(self) -> str:
        """Its first comment."""
        return self.source.split("\n")[1].removeprefix("# ")

    def filled_in(self, name: str, repository: str, harness: str) -> str:
        source = self.source
        values = {"name": name or self.name, "repository": repository, "harness": harness, "    reviewer": harness}
        for key, value in values.items():
            written = value if re.fullmatch(r"[A-Za-z/][A-Za-z0-9_./-]*", value) else json.dumps(value)
            source = re.sub(f"(?m)^{key}: .*", f"{key}: {written}".replace("\\", r"\\"), source)
        return source


def read(folder: Path) -> dict[str, Example]:
    """The shortest first."""
    found = [Example(path.stem, path.read_text(encoding="utf-8")) for path in folder.glob("*.md")]
    return {each.name: each for each in sorted(found, key=lambda each: len(each.source))}
