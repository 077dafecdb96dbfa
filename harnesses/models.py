import re

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from harnesses import addresses
from harnesses.adapters import ADAPTERS
from harnesses.jobs import Capabilities

VARIABLE = re.compile(r"(?!LOOPTOWER_)[A-Za-z_][A-Za-z0-9_]*")


def kinds() -> list[tuple[str, str]]:
    return [(kind, kind) for kind in ADAPTERS]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value)


def validate_arguments(value: object) -> None:
    if not isinstance(value, list) or not all(map(_is_text, value)):
        raise ValidationError('Give a list of arguments, such as ["my-agent", "--fast"].')


def validate_variables(value: object) -> None:
    if not isinstance(value, dict) or not all(map(_is_text, value.values())):
        raise ValidationError('Give names with text values, such as {"NAME": "value"}.')
    for name in value:
        if not VARIABLE.fullmatch(name):
            raise ValidationError(
                f"{name!r} cannot name a variable. Use letters, digits and _, and do not start with LOOPTOWER_."
            )


def validate_folders(value: object) -> None:
    if not isinstance(value, list) or not all(map(_is_text, value)):
        raise ValidationError('Give a list of folders, such as ["~/.my-agent"].')
    for folder in value:
        if not folder.startswith(("/", "~/")) or ".." in folder.split("/") or not folder.strip("~/."):
            raise ValidationError(f"{folder!r} must name a folder below / or ~/, without `..`.")


class Harness(models.Model):
    """A configured endpoint that runs agents."""

    name = models.SlugField(max_length=64, unique=True)
    kind = models.CharField(max_length=20, choices=kinds)
    command = models.JSONField(
        default=list,
        blank=True,
        validators=[validate_arguments],
        help_text='The program and its arguments, such as ["my-agent", "--fast"]. Optional for claude-code and codex.',
    )
    model = models.CharField(max_length=200, blank=True)
    url = models.CharField(max_length=2000, blank=True, help_text="For uhp: the server's address, without /v1.")
    secret = models.SlugField(max_length=64, blank=True, help_text="For uhp: the stored secret that has its token.")
    harness_id = models.CharField(
        max_length=200, blank=True, help_text="For uhp: the harness on the server. Empty for the server's default."
    )
    env = models.JSONField(
        default=dict, blank=True, validators=[validate_variables], help_text="Variable names and their values."
    )
    secrets = models.JSONField(
        default=dict,
        blank=True,
        validators=[validate_variables],
        help_text="Variable names and the stored secrets that fill them.",
    )
    writable = models.JSONField(
        default=list,
        blank=True,
        validators=[validate_folders],
        help_text='Folders for its login or state, which it may write in a sandbox, such as ["~/.my-agent"].',
    )
    capacity = models.PositiveIntegerField(
        default=4,
        validators=[MinValueValidator(1), MaxValueValidator(100_000)],
        help_text="How many agents it runs at once, over all loops.",
    )
    billing = models.CharField(
        max_length=20,
        choices=[("metered", "metered"), ("flat", "flat")],
        default="metered",
        help_text="With flat billing, such as a subscription, money is shown but counts against no limit.",
    )
    held_until = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        ordering = ["name"]
        verbose_name_plural = "harnesses"

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        # A form turns an emptied field into None.
        self.command, self.env, self.secrets = self.command or [], self.env or {}, self.secrets or {}
        self.writable = self.writable or []
        unused = ("command", "env", "secrets", "writable") if self.is_remote else ("url", "secret", "harness_id")
        faults = {
            name: f"A harness of the kind {self.kind} has no use for it." for name in unused if getattr(self, name)
        }
        if self.is_remote and (fault := addresses.fault(self.url)):
            faults["url"] = fault
        if self.kind in ADAPTERS and not (self.arguments and self.arguments[0]):
            faults["command"] = f"A harness of the kind {self.kind} needs a program to run."
        if faults:
            raise ValidationError(faults)

    @property
    def is_remote(self) -> bool:
        return self.kind == "uhp"

    @property
    def capabilities(self) -> Capabilities:
        return ADAPTERS[self.kind].capabilities_of(self.arguments)

    @property
    def secret_names(self) -> list[str]:
        return [*self.secrets.values(), *filter(None, [self.secret])]

    @property
    def arguments(self) -> list[str]:
        return list(self.command or ADAPTERS[self.kind].default_command)
