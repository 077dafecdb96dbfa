"""What the page of an empty installation needs to know."""

from django import template

from harnesses.models import Harness

register = template.Library()


@register.simple_tag
def has_harness() -> bool:
    return Harness.objects.exists()
