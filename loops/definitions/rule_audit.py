"""Finds the rules that a loop's texts give its agent, and which of them a rail or a check enforces."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from loops.definitions.schema import Definition

RULE = re.compile(r"\b(always|never|must|mustn.t)\b", re.IGNORECASE)
FENCE = re.compile(r"\s*(```|~~~)")
# What starts a list item, a heading or a quotation.
MARKER = re.compile(r"\s*(?:[-*+•]\s+(?:\[[ xX]\]\s+)?|\d{1,4}[.)]\s+|#{1,6}\s+|>\s*)")
# Liquid's tags, a Liquid output on a line of its own, and (in COMMENT) Liquid's comments.
TAG = re.compile(r"\{%[^{}]{0,500}%\}|^[ \t]*\{\{[^{}]{0,500}\}\}[ \t]*$", re.MULTILINE)
COMMENT = re.compile(r"\{%-?\s*comment\s*-?%\}.*?(?:\{%-?\s*endcomment\s*-?%\}|\Z)", re.DOTALL)
# A line shorter than this was ended on purpose, and not wrapped.
SHORT_LINE = 60
SENTENCE_END = re.compile(r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\betc\.)(?<!\bvs\.)(?:(?<=[.!?])|(?<=[.!?][*_\"')]))\s+")


@dataclass(frozen=True)
class Rule:
    """A sentence that says "always", "never" or "must", or that some `enforces` quotes."""

    sentence: str
    # The text that has the sentence (the prompt, the goal or a guide), and the rails and checks that quote it.
    source: str
    enforced_by: list[str]


@dataclass(frozen=True)
class Audit:
    rules: list[Rule]
    # The rail or check, and the sentence, of each `enforces` that matches nothing in the loop's texts.
    unmatched: list[tuple[str, str]]

    @property
    def unenforced(self) -> list[Rule]:
        """The rules that nothing enforces."""
        return [rule for rule in self.rules if not rule.enforced_by]


def audit(definition: Definition, guides: Mapping[str, str] | None = None) -> Audit:
    """Matches the rules in the prompt, the goal and the guides with each `enforces`. `guides` has texts by path."""
    # For each normalised sentence that an `enforces` quotes: the rails and checks that quote it, and their wording.
    claims: dict[str, list[tuple[str, str]]] = {}
    for kind, entries in (("rail", definition.rails), ("check", definition.checks)):
        for entry in entries:
            for sentence in sentences("\n\n".join(entry.enforces)):
                claims.setdefault(_key(sentence), []).append((f"{kind} {entry.name}", sentence))
    found: dict[str, Rule] = {}
    named: set[str] = set()
    in_guides = ((f"guide {path}", text) for path, text in (guides or {}).items() if path in definition.guides)
    for source, text in (("prompt", definition.prompt), ("goal", definition.goal), *in_guides):
        for sentence in sentences(text):
            keys = [key for key in _quotable_forms(sentence) if key in claims]
            named.update(keys)
            if keys or _is_rule(sentence):
                enforcers = dict.fromkeys(enforcer for key in keys for enforcer, _ in claims[key])
                found.setdefault(_key(sentence), Rule(sentence, source, list(enforcers)))
    return Audit(list(found.values()), [claim for key, each in claims.items() if key not in named for claim in each])


def sentences(text: str) -> list[str]:
    """Splits Markdown into sentences. List items under a line such as "You must never:" get that line in front."""
    paragraphs = [(marker, SENTENCE_END.split(" ".join(words))) for marker, words in _paragraphs(text) if words]
    found: list[str] = []
    lead = ""
    for (marker, parts), (following, _) in pairwise([*paragraphs, ("", [])]):
        if _is_item(marker):
            if lead and not _is_rule(parts[0]):
                parts[0] = f"{lead}: {parts[0]}"
        else:
            is_lead = _is_item(following) and (marker.startswith("#") or parts[-1].rstrip("*_").endswith(":"))
            lead = parts.pop().strip("*_:")[:200] if is_lead and _is_rule(parts[-1]) else ""
        found += filter(_key, parts)
    return found


def _paragraphs(text: str) -> list[tuple[str, list[str]]]:
    """Returns each paragraph's marker and words, with wrapped lines joined.

    Code blocks, Liquid tags and Liquid comments are left out.
    """
    paragraphs: list[tuple[str, list[str]]] = [("", [])]
    in_code = False
    previous_line = ""
    for line in map(str.strip, TAG.sub("\n", COMMENT.sub("\n", text)).splitlines()):
        marker = MARKER.match(line)
        is_fence = bool(FENCE.match(line))
        if is_fence:
            in_code = not in_code
        is_new = line.startswith(("Always", "Never")) or (line[:1].isupper() and len(previous_line) < SHORT_LINE)
        if marker or is_fence or is_new or not line or previous_line.startswith(("#", "|")):
            paragraphs.append((marker[0].strip() if marker else "", []))
        if not (in_code or is_fence):
            if line.startswith("|"):
                paragraphs += [("", cell.split()) for cell in line.split("|")]
            else:
                paragraphs[-1][1].extend(line[marker.end() if marker else 0 :].split())
        previous_line = line
    return paragraphs


def _is_item(marker: str) -> bool:
    return marker[:1] not in ("", "#", ">")


def _is_rule(sentence: str) -> bool:
    return bool(RULE.search(sentence.replace("_", " ")))


def _quotable_forms(sentence: str) -> list[str]:
    """Returns the forms in which `enforces` may quote the sentence: with or without a label such as "Important:"."""
    label, _, rest = sentence.partition(":")
    words = _key(label).split() if _key(rest) else []
    return [_key(sentence), *(" ".join([*words[start:], _key(rest)]) for start in range(1, len(words[:12]) + 1))]


def _key(sentence: str) -> str:
    """Normalises a sentence for comparison, so that letter case, punctuation and emphasis make no difference."""
    return " ".join(re.findall(r"[^\W_]+", sentence.casefold()))
