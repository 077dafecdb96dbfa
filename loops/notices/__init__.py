"""Tells people what needs them. Of an agent's text, a notice holds only a goal's title or an approved report."""
