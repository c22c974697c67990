"""From what the user asked for, and the defaults, to typed settings."""
