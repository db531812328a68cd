"""Learned inlining for size, on a stock clang.

The product is its commands, gin bindings and file formats (docs/reference.md).
Modules whose names start with an underscore are private and may change.
"""

__version__ = "0.1.0"
