"""Runs the checks and the reviewers on the stored work."""
