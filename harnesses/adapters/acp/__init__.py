"""Agents that speak the Agent Client Protocol, such as OpenCode."""
