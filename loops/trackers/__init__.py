"""Clients of GitHub and Linear. Each is given a token and a `CredentialCache`, and loads no Django."""
