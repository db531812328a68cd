"""Gathers the experience that a learner trains on, and measures policies."""
