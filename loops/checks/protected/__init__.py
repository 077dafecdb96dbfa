"""Finds the changes in an artifact that could alter what its checks measure. It only reads the trees it is given."""
