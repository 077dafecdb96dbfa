"""The counts and statuses that the pages, the API, the CSV and the metrics show. Each has one function here."""
