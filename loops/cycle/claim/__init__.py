"""Chooses the next goal to run, and reserves its budget and its harness."""
