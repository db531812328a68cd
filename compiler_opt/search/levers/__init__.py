"""The kinds of change that a search tries."""
