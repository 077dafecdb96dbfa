"""LOOP.md: its keys, its parser, its templates and a starting file. Nothing here imports Django."""
