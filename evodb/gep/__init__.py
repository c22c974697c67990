"""Gene expression programming: chromosomes, Karva, formulas and their evaluation."""
