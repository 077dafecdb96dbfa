"""Builds the prompt that an agent gets, with the brief on its last attempt."""
