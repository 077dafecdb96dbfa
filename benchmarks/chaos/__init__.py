"""Runs scripted goals through real processes while parts of the installation are killed, and counts what went wrong."""
