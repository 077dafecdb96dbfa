"""Reuses the result of a loop's setup between runs of its checks."""
