"""Changes one value in the text of a LOOP.md, and leaves its comments and layout as they are."""

import json
import re

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import ScalarNode

from loops.definitions.errors import DefinitionError, Diagnostic
from loops.definitions.parser import split


def as_yaml(value: str) -> str:
    """The value as a YAML scalar, with quotes only where it needs them."""
    is_plain = re.fullmatch(r"[A-Za-z/][A-Za-z0-9_./-]*", value)
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def with_value(source: str, key: str, value: str) -> str:
    """The source with another value for a key at the top level. The source must have that key, and LF line ends."""
    try:
        front_matter = YAML(typ="safe", pure=True).compose(split(source)[0])
    except YAMLError:
        raise DefinitionError([Diagnostic(None, "the front matter is not valid YAML")]) from None
    for key_node, node in front_matter.value:
        if isinstance(node, ScalarNode) and str(key_node.value).lower() == key:
            lines = source.split("\n")
            start, end = node.start_mark, node.end_mark
            before, after = lines[start.line][: start.column], lines[end.line][end.column :]
            if node.style in ("|", ">"):
                # A block scalar ends at the start of the following line.
                after = f"\n{lines[end.line]}"
            lines[start.line : end.line + 1] = [f"{before}{as_yaml(value)}{after}"]
            return "\n".join(lines)
    raise DefinitionError([Diagnostic(None, f"there is no key `{key}`")])
