"""What is particular to the inlining problem."""
