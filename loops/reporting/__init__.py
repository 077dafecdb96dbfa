"""The queries that the pages, the API, the metrics and the commands share. Each figure has one function.

They only read, apart from `digest.record_visit`, `digest.mark_reviewed` and `health.release`.
"""
