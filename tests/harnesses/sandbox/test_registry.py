"""Only a back end's own module and the registry know of it, so that adding one changes no other file."""

import ast
import inspect
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from harnesses.protocol.job import BackendChoice
from harnesses.sandbox import registry
from harnesses.sandbox.interface import Probe
from tests.support.needs import ROOT

WORKS = Probe(BackendChoice("second"))
ABSENT = Probe(installed=False, problem="it is not installed")
BROKEN = Probe(problem="it cannot start")


def mentions(source, backend):
    """Yields each string that is the back end's name, and each import from its module."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and node.value == backend.name:
            yield ast.unparse(node)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            if any(f"{prefix}{alias.name}.".startswith(f"{backend.__module__}.") for alias in node.names):
                yield ast.unparse(node)


@pytest.mark.parametrize("backend", registry.SANDBOXES, ids=lambda backend: backend.name)
def test_no_other_file_names_or_imports_a_back_end(backend):
    own = {Path(inspect.getfile(each)).resolve() for each in (type(backend), registry)}
    found = set()
    for package in ("harnesses", "loops", "looptower", "receipts"):
        for path in set(ROOT.glob(f"{package}/**/*.py")) - own:
            source = path.read_text()
            if backend.name in source or backend.__module__.rpartition(".")[2] in source:
                found |= {f"{path}: {text}" for text in mentions(source, backend)}
    quoted = re.compile(f"""["']{backend.name}["']""")
    found |= {str(path) for path in ROOT.glob("templates/**/*.html") if quoted.search(path.read_text())}
    assert found == set()


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("result.sandbox == 'bubblewrap'", 1),
        ("kind in ('none', 'bubblewrap')", 1),
        ("match kind:\n case 'bubblewrap': pass", 1),
        ("from harnesses.sandbox import bubblewrap, caches", 1),
        ("from harnesses.sandbox.bubblewrap import PRIVATE", 1),
        ("import harnesses.sandbox.bubblewrap", 1),
        ("'A sentence may speak of bubblewrap.'", 0),
    ],
)
def test_the_search_finds_each_form(source, count):
    assert len(list(mentions(source, registry.BACKENDS["bubblewrap"]))) == count


@pytest.mark.parametrize(
    ("probes", "expected"),
    [([BROKEN, WORKS, Probe(BackendChoice("third"))], WORKS), ([ABSENT, BROKEN], ABSENT), ([ABSENT], ABSENT)],
)
def test_a_host_uses_the_first_sandbox_that_works_or_tells_of_its_own(monkeypatch, probes, expected):
    monkeypatch.setattr(registry, "SANDBOXES", [SimpleNamespace(probe=lambda each=each: each) for each in probes])
    monkeypatch.setattr(registry, "examine", lambda backend: backend.probe())
    found = registry.find_sandbox()
    assert (found.choice, found.problem, bool(found.remedy)) == (expected.choice, expected.problem, not found.works)
