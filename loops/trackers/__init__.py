"""Trackers and forges, one folder for each. Other code reaches them through `registry`, `tracker` and `interface`.

A client is given a token and a `CredentialCache`, and loads no Django.
"""
