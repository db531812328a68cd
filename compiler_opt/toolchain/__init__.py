"""Finds, probes and runs clang, lld and Cargo."""
