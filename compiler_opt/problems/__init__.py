"""One folder for each kind of decision: its moves, and their credit."""
