"""Compiling modules under a policy, in parallel, and sizing the result."""
