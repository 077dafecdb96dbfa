"""Prepares the checkout, starts the agent and stores its work."""
