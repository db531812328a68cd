"""Learned inlining for size, on a stock clang.

The product is its commands, gin bindings and file formats (docs/reference.md).
Python names are private, and may change.
"""

__version__ = "0.1.0"
