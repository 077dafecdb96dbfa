"""The base class of every model of LOOP.md's keys."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A group of keys. It cannot be changed, and it refuses an unknown key."""

    model_config = ConfigDict(frozen=True, extra="forbid")
