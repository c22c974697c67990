"""SQLite: one file, which only a process without user code ever opens."""
