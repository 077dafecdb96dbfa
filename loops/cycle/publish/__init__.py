"""Sends approved work to its branch, pull request, comment or receivers."""
