"""How the pages word a preflight."""

from django import template

from loops.reporting import readiness

register = template.Library()

register.simple_tag(readiness.headline, name="preflight_headline")
