"""Users' tables, from files and frames to numbers."""
