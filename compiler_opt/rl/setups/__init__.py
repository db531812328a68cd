"""For each problem: its training data, its explorer and its evaluation."""
