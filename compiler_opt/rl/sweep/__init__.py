"""Many training runs, to compare their settings."""
