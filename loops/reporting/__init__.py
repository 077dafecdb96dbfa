"""Read-only queries that the pages, the API, the metrics and the commands share. Each figure has one function."""
