"""Runs a loop's rails. Those on tool calls are compiled here, and applied by the runner."""
