"""Follows machine code, to learn what it does to the stack and whom it calls."""
