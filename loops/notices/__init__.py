"""Notifies people of what needs them. The only agent's text in a notice is a goal's title or an approved report."""
