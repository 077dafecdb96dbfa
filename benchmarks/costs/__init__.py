"""What supervision costs, each figure beside its baseline. Every agent here is scripted."""
