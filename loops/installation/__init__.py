"""Services of the whole installation, such as secrets, roles, heartbeats and the audit log."""
