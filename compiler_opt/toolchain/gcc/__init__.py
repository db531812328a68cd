"""Reads GCC's command lines, and gives clang's that keep GCC's ABI."""
