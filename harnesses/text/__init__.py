"""Redacts, cuts and parses the text that programs read and write."""
