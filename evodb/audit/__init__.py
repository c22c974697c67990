"""Questions about a stored run."""
