"""Putting a policy into a build: the pass plugin and the launcher."""
