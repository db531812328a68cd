"""For each problem: what a run trains on, how it explores, and how it evaluates."""
