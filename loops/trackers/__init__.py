"""Clients of GitHub and Linear. Each is given a token and a `Memory`, and loads no Django."""
