"""Reads a tracker's queue, and starts goals for its items."""
