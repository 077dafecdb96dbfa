"""The caps on one run's memory, processes and disk."""
