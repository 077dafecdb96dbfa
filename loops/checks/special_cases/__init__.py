"""Guesses whether new code was written to satisfy particular tests. A finding only raises a flag."""
