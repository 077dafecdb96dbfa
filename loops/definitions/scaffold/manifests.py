"""Reads a project's manifests, which may hold anything."""

import json
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from loops.errors import Invalid

Table = dict[str, Any]


def read_text(path: Path) -> str:
    """Returns the file's text, or "" if there is no such file."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}") from None


def read_json(path: Path) -> Table:
    return _read(path, json.loads)


def read_toml(path: Path) -> Table:
    return _read(path, tomllib.loads)


def _read(path: Path, load: Callable[[str], object]) -> Table:
    try:
        text = read_text(path)
        return table(load(text)) if text else {}
    except (ValueError, RecursionError) as error:
        raise Invalid(f"Cannot read {path}: {error}") from None


def table(data: object, *keys: str) -> Table:
    """Returns the table at a path of keys, or an empty one if anything else is there."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def strings(data: object) -> list[str]:
    """Returns the strings in a list, or none if anything else is given."""
    return [each for each in data if isinstance(each, str)] if isinstance(data, list) else []
