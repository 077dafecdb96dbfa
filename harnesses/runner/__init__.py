"""The detached process that runs one agent, enforces its limits and writes its journal."""
