"""Backups: `saving` writes one, and `restoring` makes an installation of it."""
