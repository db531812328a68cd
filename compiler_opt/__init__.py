"""Smaller binaries from a stock clang, by search and by learned inlining.

The product is its commands, gin bindings and file formats (docs/reference.md).
Python names are private, and may change.
"""

__version__ = "0.3.0"
