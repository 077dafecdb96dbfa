"""The entries of `triggers`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from loops.definitions import templates, values
from loops.definitions.schedules import Schedule

KINDS = ("cron", "every", "at", "webhook")
# The keys that only some kinds have.
ONLY_FOR = {
    **dict.fromkeys(("repeated_hour", "skipped_hour"), ("cron",)),
    "timezone": ("cron", "at"),
    "missed": ("cron", "every", "at"),
    **dict.fromkeys(("secret", "event", "match", "key"), ("webhook",)),
}

Texts = Annotated[tuple[values.Text, ...], values.ONE_OR_MANY]


class Trigger(Schedule):
    name: values.Name
    missed: Annotated[Literal["latest", "skip"], values.ANY_CASE] = "latest"
    # By default a schedule skips and a webhook queues.
    overlap: Annotated[Literal["", "skip", "queue"], values.ANY_CASE] = ""
    only_if_changed: values.Patterns = ()
    webhook: Annotated[Literal["", "github", "gitlab", "linear", "standard"], values.ANY_CASE] = ""
    secret: values.OptionalSecretName = ""
    event: Texts = ()
    match: dict[values.FilledText, Texts] = Field(default_factory=dict)
    key: values.Text = ""
    base: values.Text = ""

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind))

    @property
    def skips_overlap(self) -> bool:
        return self.overlap == "skip" if self.overlap else not self.webhook

    @property
    def timing(self) -> dict[str, Any]:
        """All that decides when it fires."""
        return self.model_dump(mode="json", include=set(Schedule.model_fields))


def faults(trigger: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Rules across the keys of one entry, as typed. Each comes with the key at which it is reported."""
    given = [key for key, value in trigger.items() if str(value).strip()]
    kinds = [key for key in given if key in KINDS]
    if len(kinds) != 1 and "queue" not in given:
        yield [*kinds, "name"][len(kinds) > 1], "a trigger has exactly one of cron, every, at and webhook"
    elif kinds:
        for key in given:
            if kinds[0] not in ONLY_FOR.get(key, KINDS):
                yield key, f"is only for a trigger with {' or '.join(ONLY_FOR[key])}"
        if kinds == ["webhook"] and "secret" not in given:
            yield "secret", "is required: name the stored secret that signs the deliveries"
    for key in ("key", "base"):
        if isinstance(template := trigger.get(key), str):
            for mistake in templates.find_mistakes(template, only=("trigger", "loop")):
                yield key, mistake.message
