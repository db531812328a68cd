"""Finds, probes and runs clang, lld, GCC and Cargo."""
