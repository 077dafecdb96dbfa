"""What Looptower says on a tracker, and getting each thing there once."""
