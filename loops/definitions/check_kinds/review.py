"""A check in which a second agent judges the change. `loops.cycle.verify.review` runs it."""

from loops.definitions import field_types
from loops.definitions.check_kinds.kind import CheckKind
from loops.definitions.section import Section


class ReviewKeys(Section):
    reviewer: field_types.OptionalName = ""
    criteria: field_types.Text = ""


class Review(CheckKind[ReviewKeys]):
    keys, key, noun = ReviewKeys, "reviewer", "a reviewer"
