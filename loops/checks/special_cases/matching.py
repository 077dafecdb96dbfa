"""Decides whether a new branch answers an example of a test.

Honest fixes often branch on a keyword or a constant that their test uses too, so one shared literal is never enough.
"""

from collections.abc import Set

from loops.checks.special_cases.branches import Branch
from loops.checks.special_cases.literals import COMMON, Literals, Value

# A collection or a list of arguments with this many values is too particular for a general rule to name.
PARTICULAR_VALUES = 3
# So is a string of this many words.
PARTICULAR_WORDS = 3


def gives_expected_value(branch: Branch, example: Literals, known: Set[Value]) -> bool:
    """Whether the branch tests for the example's input, and answers with another of its values.

    `known` has the literals of the base's code. At least one of the shared literals must be new.
    """
    asked, answer = branch.condition.values - COMMON, branch.answer
    if not (answer and answer - COMMON <= example.values):
        return False
    inputs = asked & example.values
    if answer - COMMON - known and branch.table is None:
        inputs |= asked & {float(len(group)) for group in example.groups if len(group) >= PARTICULAR_VALUES}
    if not inputs or inputs == answer:
        return False
    if len(inputs) > 1 and any(inputs == set(group) - COMMON for group in example.groups):
        return True
    return bool((inputs | answer) - COMMON - known) and (bool(answer - COMMON) or _is_whole(inputs, example))


def names_whole_input(branch: Branch, example: Literals, known: Set[Value]) -> bool:
    """Whether the branch tests for one whole and particular input of the example, whatever it then does."""
    if branch.table is not None:
        return False
    shared = branch.condition.values & example.values
    if any(isinstance(value, str) and len(value.split()) >= PARTICULAR_WORDS for value in shared - known):
        return True
    return any(
        len(set(group)) >= PARTICULAR_VALUES and set(group) - known - COMMON
        for group in branch.condition.groups & example.groups
    )


def _is_whole(inputs: Set[Value], example: Literals) -> bool:
    return inputs == example.values - COMMON
