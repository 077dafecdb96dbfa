"""GitHub's issues, pull requests and permissions."""
