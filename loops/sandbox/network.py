"""Decides which hosts each kind of run may reach."""

from harnesses.protocol.containment import Network
from loops.models import LoopRevision


def for_run(revision: LoopRevision) -> Network:
    setting = revision.definition.network
    if isinstance(setting, str):
        return Network(setting)
    return Network("open", hosts=list(setting))
