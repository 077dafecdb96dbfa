"""Which of a tracker's items a loop may take, and in what order. Nothing here starts a goal."""
