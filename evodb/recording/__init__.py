"""What happened in a run: broods, the fold from events to state, and replay."""
