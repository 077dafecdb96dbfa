"""Which of the rules that a loop tells its agent are enforced, and which are only wishes."""

import re
from dataclasses import dataclass

from loops.definitions.schema import Definition

RULE = re.compile(r"\b(always|never|must|mustn.t)\b", re.IGNORECASE)
FENCE = re.compile(r"\s*(```|~~~)")
# What starts a list item, a heading or a quotation.
MARKER = re.compile(r"\s*(?:[-*+•]\s+(?:\[[ xX]\]\s+)?|\d{1,4}[.)]\s+|#{1,6}\s+|>\s*)")
TAG = re.compile(r"\{%[^{}]{0,500}%\}|^[ \t]*\{\{[^{}]{0,500}\}\}[ \t]*$", re.MULTILINE)
SENTENCE_END = re.compile(r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\betc\.)(?<!\bvs\.)(?:(?<=[.!?])|(?<=[.!?][*_\"')]))\s+")


@dataclass(frozen=True)
class Rule:
    sentence: str
    # Where it stands, and the rails and checks that name it.
    source: str
    enforced_by: list[str]


@dataclass(frozen=True)
class Audit:
    rules: list[Rule]
    # Each `enforces` that is no sentence of the loop's texts, with its rail or check.
    strays: list[tuple[str, str]]

    @property
    def wishes(self) -> list[Rule]:
        return [rule for rule in self.rules if not rule.enforced_by]


def audit(definition: Definition) -> Audit:
    claims: dict[str, list[tuple[str, str]]] = {}
    for kind, entries in (("rail", definition.rails), ("check", definition.checks)):
        for entry in entries:
            for sentence in sentences("\n".join(entry.enforces)):
                claims.setdefault(_key(sentence), []).append((f"{kind} {entry.name}", sentence))
    found: dict[str, Rule] = {}
    for source, text in (("prompt", definition.prompt), ("goal", definition.goal)):
        for sentence in sentences(text):
            if RULE.search(sentence.replace("_", " ")) or _key(sentence) in claims:
                enforcers = dict.fromkeys(enforcer for enforcer, _ in claims.get(_key(sentence), []))
                found.setdefault(_key(sentence), Rule(sentence, source, list(enforcers)))
    return Audit(list(found.values()), [claim for key, each in claims.items() if key not in found for claim in each])


def sentences(text: str) -> list[str]:
    """Lines that were only wrapped are joined. Code blocks and Liquid tags are left out."""
    paragraphs: list[list[str]] = [[]]
    in_code = False
    for line in TAG.sub("\n", text).splitlines():
        marker, is_fence = MARKER.match(line), bool(FENCE.match(line))
        in_code ^= is_fence
        if marker or is_fence or not line.strip() or line.lstrip().startswith(("Always", "Never")):
            paragraphs.append([])
        if not (in_code or is_fence):
            paragraphs[-1] += line[marker.end() if marker else 0 :].split()
        if line.lstrip().startswith("#"):
            paragraphs.append([])
    return [sentence for words in paragraphs for sentence in SENTENCE_END.split(" ".join(words)) if _key(sentence)]


def _key(sentence: str) -> str:
    """Letter case, punctuation and emphasis make no difference."""
    return " ".join(re.findall(r"[^\W_]+", sentence.casefold()))
