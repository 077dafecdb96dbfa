"""Judges the results of checks. Nothing here runs a command or uses the database."""
