"""The proxy through which a sandboxed run reaches its allowed hosts. It runs in the run's own runner or keeper."""
