"""Starts an agent's program or a shell command under supervision."""
