"""What every learner shares: the loop, its budgets and its run directory."""
