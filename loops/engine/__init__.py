"""The stored state that all steps of the cycle share."""
