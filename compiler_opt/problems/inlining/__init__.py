"""Reversing a few decisions at a time, and measuring what each reversal saves."""
