"""Measurements that are too slow for the test suite. Run them from the repository's root."""
