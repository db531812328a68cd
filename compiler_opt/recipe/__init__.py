"""What to change in a build: policies and tunings, and their files."""
