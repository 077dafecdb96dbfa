"""Checks whether a loop is ready to run. A preflight starts no agent and changes nothing but the mirror."""
