"""What each kind of run may see, write and reach, and the services that go with it."""

from loops.sandbox.advice import warnings
from loops.sandbox.backend import Isolation, backend_for, here
from loops.sandbox.policy import for_agent, for_check, for_program, for_rail, for_reviewer, for_setup, for_trial
from loops.sandbox.visible_mirrors import base_variable, guarding_histories

__all__ = [
    "Isolation",
    "backend_for",
    "base_variable",
    "for_agent",
    "for_check",
    "for_program",
    "for_rail",
    "for_reviewer",
    "for_setup",
    "for_trial",
    "guarding_histories",
    "here",
    "warnings",
]
