"""Decides what follows an iteration, and writes its receipt."""
