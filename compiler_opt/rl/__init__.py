"""Training: the loop, its learners, and sweeps of it."""
