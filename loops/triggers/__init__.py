"""What wakes a loop. Each slot and delivery is stored as a firing, and a worker then decides on it."""
