"""The types of the keys that say what a run may reach, read and use."""

import re
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from harnesses.text.hosts import Pattern
from loops.definitions.errors import quoted
from loops.definitions.field_types import ONE_OR_MANY, FilledText

MAX_HOSTS = 500
MAX_LOCAL_PORTS = 50
MIN_BYTES = 16 * 1024**2
MAX_BYTES = 1024**5
UNITS = "kmgt"

NetworkSetting = Literal["open", "none"] | tuple[str, ...]


def _network(value: object) -> NetworkSetting:
    entries = re.split(r"[,\s]+", value) if isinstance(value, str) else value
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, str) for entry in entries):
        raise ValueError("must be `open`, `none` or a list of hosts, such as [pkg.example.com, localhost:11434]")
    words = [word for entry in entries if (word := entry.strip().lower())]
    if words == ["open"]:
        return "open"
    if words == ["none"]:
        return "none"
    hosts = tuple(dict.fromkeys(map(_host, words)))
    if len(hosts) > MAX_HOSTS or sum(host.startswith("localhost:") for host in hosts) > MAX_LOCAL_PORTS:
        raise ValueError(f"may have at most {MAX_HOSTS} hosts, and {MAX_LOCAL_PORTS} local ports among them")
    return hosts


def _host(word: str) -> str:
    if word in ("open", "none", "*", "true", "false", "on", "off", "yes", "no", "all", "null"):
        raise ValueError(f"{quoted(word)} is not a host: write `network: open`, `network: none`, or only hosts")
    try:
        return str(Pattern.parse(word))
    except ValueError as error:
        # A URL may hold a password.
        raise ValueError(f"{'an entry' if '@' in word else quoted(word)} cannot be used: {error}") from None


def _readable(path: str) -> str:
    if path == "~":
        raise ValueError("in YAML, `~` can mean nothing or the whole home: write `[]`, or a folder such as ~/datasets")
    if re.search(r",\s*~?/|\s~/", path):
        raise ValueError(f"{quoted(path)} looks like several paths: write a list, as in [~/datasets, /opt/models]")
    if "*" in path:
        raise ValueError(f"{quoted(path)} is a pattern: name the folder, and all that is in it can be read")
    if not path.startswith(("/", "~/")) or ".." in path.split("/") or re.search(r"[\0\n]", path):
        raise ValueError(f"{quoted(path)} must be a path that starts with / or ~/, without `..`")
    return path


def _bytes(value: object) -> int:
    """Reads a size. As in Docker, every unit is a power of 1,024. A stored definition has the number of bytes."""
    typed = re.fullmatch(rf"(\d{{1,16}}(?:\.\d{{1,3}})?)\s?(?:([{UNITS}])i?)?b?", str(value).strip().lower())
    if not typed:
        raise ValueError(f"must be a size such as 512MB or 8GB, with no comma, not {quoted(value)}")
    size = int(Decimal(typed[1]) * 1024 ** (UNITS.index(typed[2]) + 1 if typed[2] else 0))
    if not MIN_BYTES <= size <= MAX_BYTES:
        raise ValueError("must be from 16MB to 1024TB, with its unit, as in 8GB")
    return size


Network = Annotated[NetworkSetting, BeforeValidator(_network, json_schema_input_type=str | list[str])]
Readable = Annotated[tuple[Annotated[FilledText, AfterValidator(_readable)], ...], ONE_OR_MANY]
Size = Annotated[int, BeforeValidator(_bytes, json_schema_input_type=int | str)]
