"""The loop, and the fold from events to state."""
