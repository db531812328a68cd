"""The portable policy, which NumPy alone evaluates."""
