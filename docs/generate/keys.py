"""Rewrites the tables of keys in loop-md.md, and loop.schema.json, from the code's own schema: `make docs`."""

import json
import re
from itertools import groupby
from pathlib import Path

from loops.definitions.json_schema import Schema, json_schema, keys

DOCS = Path(__file__).parent
# The keys that each page explains.
PAGES = {
    "budgets.md": "fallback budget",
    "verification.md": "checks reuse_setup",
    "sandbox.md": "services sandbox",
    "protected-paths.md": "protect allow_protected_changes",
    "reports.md": "output spawn",
    "openspec.md": "procedure",
    "context.md": "guides skills mcp_servers memory",
    "triggers.md": "preflight triggers",
    "rails.md": "rails",
    "publishing.md": "publish branch forge follow_reviews",
    "notices.md": "notify",
}
KINDS = {"boolean": "switch", "integer": "number", "array": "list", "object": "keys"}


def named(key: str) -> str:
    page = next((page for page, explained in PAGES.items() if key in explained.split()), None)
    return f"[`{key}`]({page})" if page else f"`{key}`"


def takes(schema: Schema) -> str:
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if "anyOf" in schema:
        return "one or a list" if any("items" in each for each in schema["anyOf"]) else "amount"
    return "duration" if "format" in schema else KINDS.get(str(schema["type"]), "text")


def default(schema: Schema, is_required: bool) -> str:
    if "default" not in schema:
        return "required" if is_required else ""
    return f"`{json.dumps(schema['default']).strip(chr(34))}`"


def tables(schema: Schema) -> str:
    found = list(keys(schema))
    lines = ["| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
    for key, each, is_required in found:
        if "description" in each:
            lines.append(f"| {named(key)} | {takes(each)} | {default(each, is_required)} | {each['description']} |")
    lines += ["", "| Under | Keys, with their defaults |", "|---|---|"]
    inner = (each for each in found if "description" not in each[1] and "properties" not in each[1])
    for section, members in groupby(inner, key=lambda each: each[0].rpartition(".")[0]):
        cells = [(key.rpartition(".")[2], default(each, is_required)) for key, each, is_required in members]
        listed = ", ".join(f"`{name}`" + f" ({given})" * bool(given) for name, given in cells)
        lines.append(f"| {named(section)} | {listed} |")
    return "\n".join(lines)


def files() -> dict[Path, str]:
    schema, page = json_schema(), DOCS / "reference" / "loop-md.md"
    text = re.sub(
        r"(?s)(<!-- make docs -->\n).*?(\n<!-- end -->)", lambda at: at[1] + tables(schema) + at[2], page.read_text()
    )
    return {page: text, DOCS / "loop.schema.json": json.dumps(schema, indent=1) + "\n"}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
