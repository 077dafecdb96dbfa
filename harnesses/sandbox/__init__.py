"""Runs a program in bubblewrap, and decides which folders it sees there."""
