"""Loading the user's own code, and noticing when it has changed."""
