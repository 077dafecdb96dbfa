"""The queries that the pages, the API, the metrics and the commands share. Each figure has one function.

None of them writes to the database.
"""
