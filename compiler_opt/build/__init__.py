"""Builds a program by a recipe, in a pool of workers, and sizes it."""
