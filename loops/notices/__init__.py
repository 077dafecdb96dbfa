"""Tells people what needs them. A notice holds Looptower's own words and a goal's title, never an agent's text."""
