"""Looptower's own copy of each repository, and the history that checkouts borrow from it."""
