"""Selection, variation and survival."""
