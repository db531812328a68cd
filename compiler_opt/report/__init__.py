"""Measuring what a policy saves on real programs, and showing it."""
