"""Every git call that Looptower makes: mirrors, checkouts, artifacts and pushes. Nothing here imports Django."""
