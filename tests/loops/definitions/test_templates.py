import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from loops.definitions.parser import parse
from loops.definitions.templates import render
from loops.errors import Invalid
from tests.loops.definitions.sample import assert_refused, source

MANUAL = {"goal": {"id": "g1", "text": "Fix it", "revision": 1}, "attempt": None, "trigger": None, "issue": None}


def test_tags_filters_and_absent_values_work():
    template = (
        "{% if issue %}{{ issue.title }}{% else %}{{ goal.text | upcase }}{% endif %} {{ attempt | default: 0 }} "
        "{% assign words = goal.text | split: ' ' %}{% for word in words %}{{ forloop.index }}{% endfor %} "
        "{{ words | join: '+' | escape }} {% raw %}{{ kept{% endraw %}"
    )
    prompt = parse(source(body=template)).definition.prompt
    assert render(prompt, MANUAL) == "FIX IT 0 12 Fix+it {{ kept"
    assert render(prompt, MANUAL | {"issue": {"title": "Bug"}, "attempt": 2}).startswith("Bug 2")


@given(st.text())
@example("{{ goal.id }} {% if %} <b>&\r\n")
def test_a_value_stays_text(text):
    assert render("[{{ goal.text }}]", {"goal": {"text": text}}) == f"[{text}]"


def test_the_largest_goal_fits():
    text = "é" * 2**20
    assert render("{{ goal.text | strip }}", {"goal": {"text": text}}) == text


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ issue.title }}", "issue.title"),
        ("{{ goal.text | shout }}", "shout"),
        ("{% include 'x' %}", "include"),
        ("{{ 1 | divided_by: 0 }}", "divide"),
        ("{% for i in (1..999999999) %}{% endfor %}", "loops more than"),
        ("{{ (1..999999999) | join }}", "loops more than"),
        ("{% for i in (1..9000) %}" + "x" * 1000 + "{% endfor %}", "8 MiB"),
        ("{{ 'a'" + " | replace: 'a', 'aaaaaaaaaa'" * 12 + " | size }}", "8 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_template_that_cannot_be_rendered_names_the_cause(template, words):
    with pytest.raises(Invalid, match=words):
        render(template, MANUAL)


@pytest.mark.parametrize(
    ("markup", "words"),
    [
        ("{{ gaol.text }}", "unknown variable 'gaol'"),
        ("{% if issue %}{{ iteration.count }}{% endif %}", "iteration has no field 'count'"),
        ("{{ goal.text | upcas }}", "nearest known filter is 'upcase'"),
        ("{% render 'x' %}", "unexpected tag 'render'"),
        ("{% if issue %}", "endif"),
        ("{{ }}", "expected"),
        ("{{ goal.text | }}", "expected"),
        ("{% if %}\n{% endif %}", "expression"),
        ("{% if attempt > %}\n{% endif %}", "expected"),
        ("{{ goal.text", "not closed"),
        ("{{" * 100_000, "not closed"),
        ("{% raw %}" * 20_000, "not closed"),
        ("{% if goal %}" * 100, "nesting"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_in_the_prompt_has_its_line_in_the_file(markup, words):
    assert_refused(source(body=f"\nFirst\n{markup}\nLast"), 12, words)
