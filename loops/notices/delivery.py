"""Turns notices into one service's messages, and records how far each notice got."""

from collections.abc import Callable
from dataclasses import dataclass

from loops.errors import Refused
from loops.models import Installation, Notice
from loops.notices.services import Service
from loops.text import plural

MAX_LISTED = 10
TITLE, CONTINUED = "Looptower", "Looptower, continued"


@dataclass(frozen=True)
class Paragraph:
    """A paragraph of a message: one notice, or the count of the notices beyond MAX_LISTED."""

    notices: list[Notice]
    text: str
    link: str
    is_count: bool = False


class Delivery:
    """One attempt to give notices to a service. Afterwards, `failures` has the reason for each that did not arrive."""

    def __init__(self, service: Service, position: int, before_message: Callable[[], object]) -> None:
        self.service = service
        # The service's position among its receiver's URLs, which is its key in `Notice.delivered`.
        self.key = str(position)
        self.before_message = before_message
        self.site = Installation.site()
        self.failures: dict[int, str] = {}

    def run(self, notices: list[Notice]) -> None:
        """Sends the notices. Short ones go first and share messages. A report or a partly sent one goes alone."""
        missing = [notice for notice in notices if self._arrived(notice) < len(notice.text)]
        alone = [notice for notice in missing if notice.is_report or self._arrived(notice)]
        short = [notice for notice in missing if notice not in alone]
        for group in self._pack(self._entries(short)):
            if len(group) > 1 and self._send_together(group):
                continue
            # If a shared message fails, any one entry may be the cause, and it must not hold up the others.
            for entry in group:
                self._send_alone(entry)
        for notice in alone:
            self._send_alone(self._entry(notice))

    def _arrived(self, notice: Notice) -> int:
        """How many characters of the notice this service has already been given."""
        return int(notice.delivered.get(self.key, 0))

    def _entry(self, notice: Notice) -> Paragraph:
        return Paragraph([notice], notice.text[self._arrived(notice) :], self.site + notice.path)

    def _entries(self, notices: list[Notice]) -> list[Paragraph]:
        entries = [self._entry(notice) for notice in notices[:MAX_LISTED]]
        if rest := notices[MAX_LISTED:]:
            entries.append(Paragraph(rest, f"And {len(rest)} more.", f"{self.site}/", is_count=True))
        return entries

    def _pack(self, entries: list[Paragraph]) -> list[list[Paragraph]]:
        """Splits the entries into groups that each fit in one message. An entry that is too long gets its own group."""
        groups: list[list[Paragraph]] = []
        for entry in entries:
            if groups and self.service.fits(*self._message([*groups[-1], entry])):
                groups[-1].append(entry)
            else:
                groups.append([entry])
        return groups

    def _message(self, group: list[Paragraph]) -> tuple[str, str]:
        title = f"{TITLE}: {plural(sum(len(entry.notices) for entry in group), 'notice')}"
        return title, "\n\n".join(self.service.with_link(entry.text, entry.link) for entry in group)

    def _send_together(self, group: list[Paragraph]) -> bool:
        try:
            self._send(*self._message(group))
        except Refused:
            return False
        for entry in group:
            self._record(entry, left=0)
        return True

    def _send_alone(self, entry: Paragraph) -> None:
        """Sends one paragraph, in parts if it is long.

        It stops at a part that fails, so the next attempt repeats none.
        """
        text = entry.text
        while text:
            title = CONTINUED if self._arrived(entry.notices[0]) else TITLE
            body, taken = self.service.first_part(title, text, entry.link)
            try:
                if body.strip():
                    self._send(title, body)
            except Refused as refusal:
                self.failures |= {notice.pk: str(refusal) for notice in entry.notices}
                return
            text = text[taken:]
            if not (entry.is_count and text):
                self._record(entry, left=len(text))

    def _send(self, title: str, body: str) -> None:
        self.before_message()
        self.service.send(title, body)

    def _record(self, entry: Paragraph, *, left: int) -> None:
        """Stores that all but the last `left` characters have arrived."""
        for notice in entry.notices:
            notice.delivered[self.key] = len(notice.text) - left
            notice.was_only_counted |= entry.is_count
        Notice.objects.bulk_update(entry.notices, ["delivered", "was_only_counted"])
