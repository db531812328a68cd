"""What a result must pass before a search keeps it."""
