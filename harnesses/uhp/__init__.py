"""A client of the Unified Harness Protocol, whose agents run on a server."""
