"""What a run is to solve, and so where its scores come from."""
