"""Adapters that tell a recorded run how DEAP or pymoo made each individual."""
