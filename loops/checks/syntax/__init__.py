"""Reads source files as syntax trees, to tell an edit that only adds tests from one that alters them."""
