"""Puts each generated part into its page. Django must be set up before this module is imported."""

import json
from pathlib import Path

from docs.generate import commands, keys, patterns, routes
from loops.definitions.json_schema import json_schema

DOCS = Path(__file__).resolve().parents[1]
# For each page of docs/reference, the names of its generated parts and the functions that make them.
PARTS = {
    "loop-md.md": {"keys": keys.tables},
    "commands.md": {"commands": commands.command_table, "options": commands.option_table},
    "api.md": {"routes": routes.route_tables, "objects": routes.object_table},
    "protected-paths.md": {
        "defaults": patterns.default_tables,
        "tools": patterns.tool_table,
        "test support": patterns.support_list,
    },
}


def files() -> dict[Path, str]:
    """Returns the text that each wholly or partly generated file should have."""
    texts = {DOCS / "loop.schema.json": json.dumps(json_schema(), indent=1) + "\n"}
    for name, parts in PARTS.items():
        page = DOCS / "reference" / name
        text = page.read_text()
        for part, make in parts.items():
            before, start, rest = text.partition(f"<!-- make docs: {part} -->\n")
            _, end, after = rest.partition("<!-- end -->")
            if not end:
                raise ValueError(f"{name} lacks the markers of its generated part {part!r}.")
            text = f"{before}{start}{make()}\n{end}{after}"
        texts[page] = text
    return texts
