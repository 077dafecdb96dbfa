"""A template tag for the page that an installation with no loops shows."""

from django import template

from harnesses.models import Harness

register = template.Library()


@register.simple_tag
def has_harness() -> bool:
    return Harness.objects.exists()
