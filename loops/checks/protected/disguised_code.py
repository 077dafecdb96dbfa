"""Finds Python and JavaScript that hides what it does from the patterns for dealing with a test runner.

Such code runs source that it computes, or reaches a module without spelling its name. Honest changes seldom add either.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING

from loops.checks.syntax.parsing import language_of, parse, text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

RUNS_SOURCE = "it starts to run source code that it computes"
HIDES_A_NAME = "it starts to reach a module by a computed name"

PYTHON_RUNNERS = re.compile(r"(?:builtins\.|__builtins__\.)?(?:exec|eval)|marshal\.loads")
JAVASCRIPT_RUNNERS = re.compile(
    r"(?:global(?:This)?\.)?(?:eval|Function)|(?:.*\.)?runIn(?:This|New)?Context|vm\.Script"
)
IMPORTERS = re.compile(r"__import__|(?:importlib\.)?import_module|require|import|process\.getBuiltinModule")
LOADED_MODULES = ("sys.modules", "require.cache")
# Only a file with one of these is parsed.
HINTS = re.compile(
    rb"\b(?:exec|eval|Function|Script)\s*\(|marshal|runIn\w{0,4}Context|sys\.modules|require\.cache|__import__"
    rb"|import_module|getBuiltinModule|\b(?:require|import)\((?!\s*[\"'][\w@./:-]*[\"']\s*\))"
)
# Packages and their documents read their version by running one of their own files.
READS_ITS_VERSION = ("setup.py", "conf.py")
# With these names, a module looks up itself or the module of an object that it was given.
OWN_MODULE = re.compile(r"__name__|__module__|__package__|__spec__|__filename|require\.resolve")
# The names with which text is decoded or put together.
DECODERS = re.compile(r"bytes|bytearray|chr|map|str|reversed|base64|binascii|codecs|zlib|Buffer|String|atob")
# In bytes and in nodes. No longer expression is compared with the patterns.
LONGEST_NAME, LARGEST_ARGUMENT = 100, 200


def reason_to_flag(path: str, old: bytes, new: bytes) -> str:
    """Returns how the file's new text disguises more than its old text did, or "" if it does not."""
    found = _disguises(path, new)
    return next(iter(found - _disguises(path, old)), "") if found else ""


def _disguises(path: str, text: bytes) -> Counter[str]:
    language = language_of(path)
    if language not in ("python", "javascript", "typescript", "tsx") or not HINTS.search(text):
        return Counter()
    root = parse(language, text, allow_errors=True)
    runners = PYTHON_RUNNERS if language == "python" else JAVASCRIPT_RUNNERS
    found = Counter(filter(None, (_disguise(node, runners) for node in walk(root)))) if root else Counter[str]()
    if posixpath.basename(path) in READS_ITS_VERSION:
        del found[RUNS_SOURCE]
    return found


def _disguise(node: Node, runners: re.Pattern[str]) -> str:
    if node.type in ("subscript", "subscript_expression"):
        table, *keys = node.named_children
        is_stored = node.next_sibling is not None and node.next_sibling.type == "="
        return HIDES_A_NAME if _name(table) in LOADED_MODULES and not is_stored and _is_computed(keys) else ""
    if node.type not in ("call", "call_expression", "new_expression"):
        return ""
    callee, listed = (
        _name(node.child_by_field_name("function") or node.child_by_field_name("constructor")),
        node.child_by_field_name("arguments"),
    )
    arguments = [each for each in listed.named_children if each.type != "comment"] if listed else []
    if runners.fullmatch(callee):
        return RUNS_SOURCE if _is_computed(arguments[-1:] if callee == "Function" else arguments) else ""
    if callee in ("sys.modules.values", "sys.modules.items") or (
        callee == "sys.modules.get" and _is_computed(arguments)
    ):
        return HIDES_A_NAME
    # Loading a plugin by a name that is passed in is ordinary. Putting a fixed name together from pieces is not.
    is_pieced_together = IMPORTERS.fullmatch(callee) and _is_computed(arguments) and _is_fixed(arguments[0])
    return HIDES_A_NAME if is_pieced_together else ""


def _name(node: Node | None) -> str:
    return text_of(node) if node and node.end_byte - node.start_byte <= LONGEST_NAME else ""


def _is_computed(arguments: list[Node]) -> bool:
    """Whether the first argument is anything but a plain string or the name of the code's own module."""
    if not arguments:
        return False
    if arguments[0].type in ("string", "template_string"):
        parts = walk(arguments[0])
        return any(
            part.type in ("interpolation", "template_substitution") or _name(part).startswith(("\\x", "\\u"))
            for part in parts
        )
    return not OWN_MODULE.search(_name(arguments[0]))


def _is_fixed(expression: Node) -> bool:
    """Whether the expression names no variable, and so always gives the same text."""
    for node in islice(walk(expression), LARGEST_ARGUMENT):
        is_method = node.prev_sibling is not None and node.prev_sibling.type == "."
        if node.type in ("identifier", "this", "meta_property") and not (is_method or DECODERS.fullmatch(_name(node))):
            return False
    return True
