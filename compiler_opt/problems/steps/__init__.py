"""The steps that a function takes just before code generation."""
