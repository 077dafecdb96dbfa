"""Runs scripted agents that game a check, and honest ones, through Looptower and through a shell loop."""
