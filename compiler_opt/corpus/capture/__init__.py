"""Making a corpus from a build."""
