"""The kinds of check that a loop can have. Each is one module here, and one entry in `registry.py`."""
