"""Files, errors, the console and gin."""
