"""Which of an artifact's changes could alter what its checks measure. Pure: trees come in as data."""
