"""Reads objects and linked programs: sizes, memory, calls and the stack."""
