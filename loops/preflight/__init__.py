"""Whether a loop is ready to run. It starts no agent and changes nothing but the mirror."""
