"""Lists the kinds of check. A new kind goes into `KINDS`, and its keys into the bases of `KeysOfAllKinds`."""

from collections.abc import Iterator, Mapping
from typing import Any

from loops.definitions.check_kinds.command import Command, CommandKeys
from loops.definitions.check_kinds.kind import CheckKind, ScriptKeys
from loops.definitions.check_kinds.review import Review, ReviewKeys

# A check is of the first kind whose key it has.
KINDS: list[CheckKind[Any]] = [Review(), Command()]


class KeysOfAllKinds(ReviewKeys, ScriptKeys, CommandKeys):
    """The keys of every kind together. A stored check has them all, with defaults for those of the other kinds."""


def faults(check: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields a key and a message if a check, as it was typed, is of no kind or mixes the keys of two kinds."""
    given = {key for key, value in check.items() if str(value).strip()}
    kind = next((each for each in KINDS if each.key in given), None)
    if kind is None:
        others = " or ".join(each.noun for each in KINDS if each.key != Command.key)
        yield (
            Command.key,
            "must not be empty" if Command.key in check else f"is required, unless the check has {others}",
        )
        return
    for key in sorted(given - kind.own_keys):
        if owner := next((each for each in reversed(KINDS) if key in each.own_keys), None):
            yield key, f"is for {owner.noun}, and this check is {kind.noun}: make it a check of its own"
