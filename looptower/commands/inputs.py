"""What commands take from the person who runs them."""

import getpass
import os
from typing import IO

from loops.errors import Invalid, TooLarge


def author() -> str:
    try:
        return getpass.getuser()[:150]
    except (KeyError, OSError):
        # A container may run under an id that has no name.
        return f"uid {os.getuid()}"


def read_text(file: IO[bytes], what: str, max_bytes: int) -> str:
    """Reads little more than the limit, so an endless input is refused at once. The exact check comes later."""
    room = max_bytes + len("\ufeff\r\n".encode())
    content = file.read(room + 1)
    if len(content) > room:
        raise TooLarge(f"The {what} is larger than the limit of {max_bytes:,} bytes.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(f"The {what} is not UTF-8 text.") from None
