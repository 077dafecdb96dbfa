"""Judges a repository's own commits as if an agent had made them. It starts no agent and stores no record."""
