"""Finding, probing and running a toolchain, and reading what it writes."""
