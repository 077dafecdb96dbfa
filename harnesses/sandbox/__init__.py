"""The back ends that confine a run, and the rules for which folders it sees."""
