"""Corpora: bitcode modules and the command lines that compile them."""
