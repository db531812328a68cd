"""Keeps a search within a budget of speed."""
