"""Turns a harness's settings into the text of its form, and what was typed there back into settings."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any, Self

from django.http import QueryDict

from harnesses.models import Harness
from loops.administration import harness_settings
from loops.administration.harness_kinds import Kind
from loops.definitions.field_types import MAX_ARGUMENT_BYTES
from loops.errors import Invalid, TooLarge, UserError
from loops.installation import secrets
from loops.views.access import text
from loops.views.secret_form import pasted_value

# The choice in a list of secrets that adds one. No secret can have this name.
NEW_SECRET = "+"
MAX_ROWS = 200
TEXT_FIELDS = ("name", "command", "model", "url", "harness_id", "writable", "hosts", "capacity", "billing")

_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""


@dataclass
class SecretRow:
    """A variable and the secret that fills it. A server's token is a row with no variable."""

    variable: str = ""
    secret: str = ""
    # The name of the secret that is being added. Its value is never kept here, so no template can show it.
    new_name: str = ""


@dataclass
class HarnessForm:
    kind: Kind
    stored: Harness | None
    typed: dict[str, str]
    secret_rows: list[SecretRow]
    env_rows: list[tuple[str, str]]
    faults: dict[str, str] = field(default_factory=dict)

    @classmethod
    def showing(cls, kind: Kind, harness: Harness) -> Self:
        """The form as it first appears, for a stored harness or a proposed one."""
        typed = {name: str(getattr(harness, name)) for name in TEXT_FIELDS}
        typed |= {"command": shlex.join(harness.command)}
        typed |= {"writable": "\n".join(harness.writable), "hosts": "\n".join(harness.hosts)}
        named = {"": harness.secret} if "secret" in kind.fields else harness.secrets
        unset = secrets.missing_names(named.values())
        rows = [
            SecretRow(variable, "" if name in unset and secrets.may_be_a_key(name) else name)
            for variable, name in named.items()
        ]
        stored = harness if harness.pk else None
        return cls(kind, stored, typed, rows or [SecretRow(kind.key_variable)], list(harness.env.items()) or [("", "")])

    @classmethod
    def posted(cls, kind: Kind, stored: Harness | None, data: QueryDict) -> Self:
        if sum(len(text(data, name)) for name in data) > harness_settings.MAX_FIELD:
            raise TooLarge(f"The form is larger than the limit of {harness_settings.MAX_FIELD:,} characters.")
        typed = {name: text(data, name).strip() for name in TEXT_FIELDS}
        if stored:
            typed["name"] = stored.name
        secret_rows = [
            SecretRow(*(text(data, f"secret-{index}-{part}").strip() for part in ("variable", "name", "new-name")))
            for index in _row_numbers(data, "secret")
        ]
        env_rows = [
            (text(data, f"env-{index}-name").strip(), text(data, f"env-{index}-value"))
            for index in _row_numbers(data, "env")
        ]
        return cls(kind, stored, typed, secret_rows or [SecretRow()], env_rows)

    @property
    def section_of_secrets(self) -> str:
        return "secret" if "secret" in self.kind.fields else "secrets"

    def store_new_secrets(self, data: QueryDict, *, by: str) -> list[str]:
        """Stores the new secrets that were typed into the form, selects each in its row, and returns their names.

        This comes before the other fields are checked: a value is never put back in a page, so it would be lost.
        """
        stored = []
        for index, row in enumerate(self.secret_rows):
            if row.secret != NEW_SECRET:
                continue
            try:
                secrets.add(row.new_name, pasted_value(data, f"secret-{index}-new-value"), by=by)
            except UserError as problem:
                self.faults[self.section_of_secrets] = f"{problem} The value was not kept, so paste it again."
            else:
                row.secret, row.new_name = row.new_name, ""
                stored.append(row.secret)
        return stored

    def values(self) -> dict[str, Any]:
        """The settings of this kind that can be read. Each of the others gets an entry in `faults`."""
        readers = {
            "command": self._command,
            "secrets": self._secrets,
            "secret": lambda: self.secret_rows[0].secret.removeprefix(NEW_SECRET),
            "env": self._env,
            "writable": lambda: [line.strip() for line in self.typed["writable"].split("\n") if line.strip()],
            "hosts": lambda: self.typed["hosts"].replace(",", " ").split(),
            "capacity": self._capacity,
        }
        values: dict[str, Any] = {"kind": self.kind.name}
        for name in self.kind.fields:
            try:
                values[name] = readers[name]() if name in readers else self.typed[name]
            except UserError as problem:
                self.faults.setdefault(name, str(problem))
        return values

    def forget_keys(self) -> None:
        """Removes each pasted key from the text that the form will show again, and adds a fault to its field."""
        as_typed = Harness(name=self.typed["name"], **self.values())
        refused = harness_settings.refused_keys(as_typed, self.stored)
        # What could not be read, and a row with no secret picked, are in the form but not in the settings.
        if not as_typed.command:
            refused["command"] = harness_settings.keys_in(self.typed["command"])
        if not as_typed.env:
            refused["env"] = harness_settings.keys_in("\n".join(f"{name}={value}" for name, value in self.env_rows))
        variables = [row.variable for row in self.secret_rows if row.variable not in as_typed.secrets]
        refused.setdefault("secrets", []).extend(harness_settings.keys_in("\n".join(variables)))
        keys = sorted({key for found in refused.values() for key in found}, key=len, reverse=True)

        def without_keys(typed: str) -> str:
            for key in keys:
                typed = typed.replace(key, "")
            return typed

        self.typed = {name: without_keys(typed) for name, typed in self.typed.items()}
        self.env_rows = [(without_keys(name), without_keys(value)) for name, value in self.env_rows]
        for row in self.secret_rows:
            row.variable = without_keys(row.variable)
            row.secret = "" if row.secret in keys else row.secret
            row.new_name = "" if secrets.may_be_a_key(row.new_name) else row.new_name
        self.faults |= {name: harness_settings.about_key_in(name) for name, found in refused.items() if found}

    def _command(self) -> list[str]:
        if self.stored and self.typed["command"] == _as_a_browser_sends(shlex.join(self.stored.command)).strip():
            return list(self.stored.command)
        return split_command_line(self.typed["command"])

    def _secrets(self) -> dict[str, str]:
        # The form itself fills in these variables, so a row that has one and no secret means that none is wanted.
        offered = {"", self.kind.key_variable, *(self.stored.secrets if self.stored else ())}
        if any(not row.secret and row.variable not in offered for row in self.secret_rows):
            raise Invalid("A variable has no secret. Pick one for it, or empty its row.")
        picked = [row for row in self.secret_rows if row.secret not in ("", NEW_SECRET)]
        return _by_variable([(row.variable, row.secret) for row in picked])

    def _env(self) -> dict[str, str]:
        env = _by_variable([(name, value) for name, value in self.env_rows if name or value])
        before = self.stored.env if self.stored else {}
        return {
            name: before[name] if name in before and _as_a_browser_sends(before[name]) == value else value.rstrip("\n")
            for name, value in env.items()
        }

    def _capacity(self) -> int:
        if not re.fullmatch("[0-9]{1,9}", self.typed["capacity"]):
            raise Invalid("Give a whole number, such as 4.")
        return int(self.typed["capacity"])


def split_command_line(line: str) -> list[str]:
    """Splits a command line into words as a shell would. Raises Invalid if only a shell could do what it asks."""
    if len(line) > MAX_ARGUMENT_BYTES:
        raise TooLarge(
            f"This is longer than {MAX_ARGUMENT_BYTES:,} characters. "
            "Put the command in a script, and give the script's path."
        )
    # Outside single quotes, a backslash at the end of a line joins it to the next.
    line = re.sub(r"('[^']*')|\\\n", r"\1", line)
    try:
        words = shlex.split(line)
    except ValueError:
        raise Invalid("A quote is not closed, or the line ends with a backslash.") from None
    if words and re.match(r"[A-Za-z_]\w*=", words[0]):
        raise Invalid("Start with the program. Variables have rows of their own, below.")
    if operator := re.search(r"[|&;<>$`]", re.sub(_QUOTED, "", line, flags=re.DOTALL)):
        raise Invalid(f"No shell reads this line, so {operator[0]} would have no effect. For a shell, use `sh -c '…'`.")
    if words and words[0].startswith("~"):
        raise Invalid("No shell reads this line, so ~ is not your home. Give the program's whole path.")
    return words


def _row_numbers(data: QueryDict, prefix: str) -> range:
    if f"{prefix}-{MAX_ROWS}-name" in data:
        raise TooLarge(f"The form takes up to {MAX_ROWS} variables and {MAX_ROWS} secrets.")
    return range(next(index for index in range(MAX_ROWS + 1) if f"{prefix}-{index}-name" not in data))


def _by_variable(rows: list[tuple[str, str]]) -> dict[str, str]:
    variables = [variable for variable, _ in rows]
    if "" in variables:
        raise Invalid("Give each row the name of its variable.")
    if len(set(variables)) < len(variables):
        raise Invalid("Two rows have the same variable. Keep one of them.")
    return dict(rows)


def _as_a_browser_sends(stored: str) -> str:
    """Returns the text as it comes back from a form, which loses carriage returns, so that it does not seem edited."""
    return re.sub(r"\r\n?", "\n", stored)
