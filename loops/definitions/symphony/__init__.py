"""Converts Symphony's WORKFLOW.md to a LOOP.md."""
