"""Starts goals from schedules, webhooks, queues and proposals."""
