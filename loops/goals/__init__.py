"""What people and trackers do to a goal: dispatch, answer, revise and cancel it."""
