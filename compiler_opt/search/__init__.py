"""Searching one program for the decisions that its policy gets wrong."""
