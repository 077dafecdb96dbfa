"""Agents that run on a server, which Looptower reaches through the Unified Harness Protocol."""
