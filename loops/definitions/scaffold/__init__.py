"""Writes the first LOOP.md for a repository, from its files or from an example."""
