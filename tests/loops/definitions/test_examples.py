"""The examples, and the definitions and commands that the manual shows, are accepted by the code."""

import re
import shlex

import jsonschema_rs
import pytest
from ruamel.yaml import YAML

from loops.definitions.json_schema import json_schema, keys
from loops.definitions.parser import parse, read
from looptower import cli
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.md"))
LEAST = {"name": "a", "repository": "https://github.com/a/b", "harness": "a", "checks": "[{name: a, run: a}]"}


def blocks(kind):
    found = ((page, block) for page in PAGES for block in re.findall(f"(?s)```{kind}\n(.*?)```", page.read_text()))
    return [pytest.param(block, id=page.name) for page, block in found]


def faults(source):
    front_matter = YAML(typ="safe").load(source.split("---\n")[1])
    return [error.message for error in jsonschema_rs.validator_for(json_schema()).iter_errors(front_matter)]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_is_a_definition_with_a_how_to(path):
    assert (read(path).definition.name, faults(path.read_text())) == (path.stem, [])
    assert f"(../examples/{path.name})" in (ROOT / "docs/how-to.md").read_text()


@pytest.mark.parametrize("source", blocks("markdown") + blocks("yaml"))
def test_the_manuals_definitions_and_keys_are_accepted(source):
    if not source.startswith("---"):
        missing = "".join(f"{key}: {value}\n" for key, value in LEAST.items() if not re.search(f"(?m)^{key}:", source))
        source = f"---\n{missing}{source}---\n"
    assert parse(source, folder=ROOT).definition.checks and faults(source) == []


@pytest.mark.parametrize("line", re.findall(r"(?m)^looptower [^|<>#\n]*", "".join(p.values[0] for p in blocks("sh"))))
def test_the_manuals_commands_are_understood(line):
    command, words = cli.main, shlex.split(line)[1:]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    # A file that it names need not exist.
    assert command.make_parser(command.context_class(command)).parse_args(words)[1] == []


def test_every_top_level_key_and_every_limit_has_a_meaning():
    unexplained = [key for key, schema, _ in keys(json_schema()) if not schema.get("description")]
    assert [key for key in unexplained if "." not in key or key.startswith("limits.")] == []


@pytest.mark.parametrize("keys", ["gaol: a", "sandbox: maybe", "limits: {time: 90}", "rails: [{paths: a}]"])
def test_the_schema_refuses_a_mistake(keys):
    assert len(faults("".join(["---\n", *(f"{key}: {value}\n" for key, value in LEAST.items()), keys]))) == 1
