import re

import pytest

from loops.definitions.parser import parse, read
from tests.support.needs import ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.md")), ids=lambda path: path.name)
def test_an_example_is_a_definition(path):
    assert read(path).definition.name == path.stem


@pytest.mark.parametrize("page", ["README.md", "docs/loop-md.md"])
def test_the_manuals_definition_is_one(page):
    source = re.search(r"```markdown\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    assert parse(source, folder=ROOT).definition.name == "fix-tests"
