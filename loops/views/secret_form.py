"""Reads a secret's value from a form."""

from django.http import QueryDict

from loops.views.access import text


def pasted_value(data: QueryDict, name: str) -> str:
    """The value as it was pasted, with its spaces and line breaks.

    Only a value of one line loses the line break after it. That comes from a terminal or from Enter, and a token that
    kept it could not go into a header.
    """
    value = text(data, name)
    one_line = value.rstrip("\n")
    return value if "\n" in one_line else one_line
