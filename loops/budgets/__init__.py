"""Limits on spending, and what has been spent against them."""
