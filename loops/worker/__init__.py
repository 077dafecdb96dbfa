"""What a worker process does: route steps, watch runs, sweep for due work and clean up."""
