"""Scripted agents that game a check, and honest ones, through Looptower and a shell loop. See docs/gallery.md."""
