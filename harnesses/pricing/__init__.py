"""Estimates what a model's tokens cost, for agents that report no cost."""
