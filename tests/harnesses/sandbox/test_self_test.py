"""A back end counts only once it has confined a run on this host."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from harnesses.protocol.containment import Network
from harnesses.protocol.job import BackendChoice
from harnesses.sandbox import registry, self_test
from harnesses.sandbox.interface import Probe


@pytest.mark.parametrize(
    ("loosen", "fault"),
    [
        (lambda spec: {"masked": []}, "a run could read a masked file"),
        (lambda spec: {"writable": spec.readable, "readable": []}, "a run could write outside its checkout"),
        (lambda spec: {"network": Network("open")}, "a run could reach a port on this machine"),
        (lambda spec: {"read_only": True}, "a run could not write to its checkout"),
        (lambda spec: {"readable": []}, "a run could not read a file that it was given"),
    ],
)
def test_each_rule_that_a_back_end_gets_wrong_is_found(boxed, loosen, fault):
    real = registry.backend_of(boxed)
    faulty = SimpleNamespace(wrapper=lambda spec, needs: real.wrapper(replace(spec, **loosen(spec)), needs))
    assert self_test.find_fault(faulty, boxed.backend) == fault


def backend_with(wrapper, name):
    return SimpleNamespace(name="double", probe=lambda: Probe(BackendChoice(name)), wrapper=wrapper)


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ([], "could read a masked file and could write outside its checkout and could reach a port"),
        (["/bin/sh", "-c", ":"], "a run ended with exit code 0"),
        (["/bin/sh", "-c", "echo No profile. >&2; exit 1"], "double failed its self-test (No profile)"),
        (["/no/such/program"], "No such file"),
    ],
)
def test_a_back_end_that_confines_nothing_or_runs_nothing_does_not_count(monkeypatch, command, problem):
    monkeypatch.setattr(registry, "SANDBOXES", [backend_with(lambda *_: command, repr(command))])
    probe = registry.find_sandbox()
    assert problem in probe.problem
    assert not probe.choice.confines


def test_a_pass_is_kept_and_a_failure_is_tried_again_later(boxed, monkeypatch):
    calls = []

    def wrapper(spec, needs):
        calls.append(spec)
        return registry.backend_of(boxed).wrapper(replace(spec, backend=boxed.backend), needs) if calls[1:] else []

    backend = backend_with(wrapper, boxed.private)
    assert [registry.examine(backend).works for _ in range(2)] == [False, False]
    monkeypatch.setattr(registry, "RETRY_SECONDS", -1)
    assert [registry.examine(backend).works for _ in range(2)] == [True, True]
    assert len(calls) == 2
