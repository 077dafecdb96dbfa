"""Linear's issues."""
