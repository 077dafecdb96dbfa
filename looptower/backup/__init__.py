"""Backups: `create_backup` writes one, and `restore_backup` makes an installation from it."""
