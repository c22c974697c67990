"""Encodings: what a genome may hold, how it is stored and what it decodes to."""
