"""Sends messages to one service, such as Slack, through the library Apprise. It escapes them and cuts them to fit."""

import re
from typing import TYPE_CHECKING

from loops.errors import Refused
from loops.installation import secrets

if TYPE_CHECKING:
    from apprise import NotifyBase

# Bytes that Apprise may add where it joins a title to a body.
TITLE_MARKUP = 16
# Apprise takes these for plain text, but they show every message as Markdown. The keys are its `service_name`.
RENDER_MARKDOWN = {"Discord", "Fluxer", "Guilded", "Mattermost", "Nextcloud Talk", "Ryver", "Stoat", "Zulip"}

# Control characters, and those that reorder the text around them.
_HIDDEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# What starts a mention or a tag, and what joins a link's label to its target.
_MENTION_OR_LINK = re.compile(r"[@<]|\](?=[(\[:])")
# Emphasis, code, spoilers, and the headings and quotes that start a line. An underscore inside a word is no markup.
_MARKDOWN = re.compile(r"[\\*`~|]|(?<![^\W_])_|_(?![^\W_])|(?<!\S)[#>]|(?<=-)#")


class Service:
    """One Apprise URL. Apprise is imported late, because it loads plugins that most processes never need."""

    def __init__(self, receiver: str, plugin: "NotifyBase") -> None:
        from apprise import NotifyFormat, OverflowMode

        self.receiver, self.plugin = receiver, plugin
        self.format = plugin.resolve_format(NotifyFormat.TEXT)
        self.renders_markdown = self.format == NotifyFormat.TEXT and str(plugin.service_name) in RENDER_MARKDOWN
        # `overflow=truncate` in the URL asks for one message and no more, as someone who pays for each SMS may.
        self.has_limit = plugin.body_maxlen > 0 and plugin.overflow_mode != OverflowMode.TRUNCATE
        if self.has_limit:
            # Parts are cut to fit before they get here. Should one still be too long, Apprise splits it.
            plugin.overflow_mode = OverflowMode.SPLIT

    def escape(self, text: str) -> str:
        """Changes the text so that it reads the same, but mentions nobody, hides no link and holds no markup."""
        text = _HIDDEN.sub("\ufffd", text.replace("\r\n", "\n"))
        if self.renders_markdown:
            text = _MARKDOWN.sub(r"\\\g<0>", text)
        return _MENTION_OR_LINK.sub("\\g<0>\u200b", text)

    def with_link(self, text: str, link: str) -> str:
        return f"{self.escape(text)}\n{link}"

    def fits(self, title: str, body: str) -> bool:
        return not self.has_limit or self._size(title) + TITLE_MARKUP + self._size(body) <= self.plugin.body_maxlen

    def first_part(self, title: str, text: str, link: str) -> tuple[str, int]:
        """The body of the next message, and how many characters of the text it holds. The last part has the link."""
        from apprise import NotifyFormat
        from apprise.utils.format import smart_split

        whole = self.with_link(text, link)
        if self.fits(title, whole) or len(text) == 1:
            return whole, len(text)
        length = min(self.plugin.body_maxlen, len(text) - 1)
        while True:
            part = smart_split(text[: length + 1], length, NotifyFormat.TEXT)[0]
            if len(part) == 1 or self.fits(title, self.escape(part)):
                return self.escape(part), len(part)
            length = max(1, len(part) * 9 // 10)

    def send(self, title: str, body: str) -> None:
        """Sends one message, or raises Refused with the reason."""
        from apprise import Apprise, NotifyFormat

        with Apprise(self.plugin).notify(title=title, body=body, body_format=NotifyFormat.TEXT) as result:
            if result:
                return
            # Apprise's own words can hold the URL, which is a secret, so only a status is taken from them.
            status = re.search(r"\berror=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
        subject = f"The receiver in the secret {self.receiver!r}"
        if status:
            raise Refused(f"{subject} refused the message, with the status {status[1]}.")
        raise Refused(f"{subject} could not be reached, or did not take the message.")

    def _size(self, text: str) -> int:
        """The text's size in the service's format, in bytes.

        This is also a safe bound for services that count characters or UTF-16 units.
        """
        from apprise import NotifyFormat
        from apprise.conversion import convert_between

        converted = convert_between(NotifyFormat.TEXT, self.format, text)  # type: ignore[no-untyped-call]
        return max(len(each.encode()) for each in (converted, self.plugin.dialect_convert(converted, self.format)))


def load_services(receiver: str) -> list[Service]:
    """A service for each URL in the receiver's secret."""
    from apprise import Apprise

    plugins = Apprise()
    if not plugins.add(secrets.value(receiver).strip()):
        raise Refused(f"The secret {receiver!r} does not hold an Apprise URL.")
    return [Service(receiver, plugin) for plugin in plugins]
