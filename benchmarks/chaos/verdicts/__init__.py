"""Runs scripted goals while the machine and the tests misbehave, and judges each verdict again from outside."""
