"""The versions of what users store, and how older ones are brought forward."""
