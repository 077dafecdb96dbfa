"""What each kind of run may see and write, and the services that go with it."""

from loops.isolation.advice import warnings
from loops.isolation.host import Isolation, here
from loops.isolation.lenders import base_variable, guarding_histories
from loops.isolation.surroundings import for_agent, for_check, for_rail, for_reviewer, for_setup, for_trial

__all__ = [
    "Isolation",
    "base_variable",
    "for_agent",
    "for_check",
    "for_rail",
    "for_reviewer",
    "for_setup",
    "for_trial",
    "guarding_histories",
    "here",
    "warnings",
]
