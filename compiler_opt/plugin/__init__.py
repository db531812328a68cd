"""A recipe as compiler flags: the pass plugin, and the launcher."""
