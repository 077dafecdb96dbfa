"""What an admin changes: loops and their revisions, harnesses and secrets."""
