"""Postgres, through psycopg 3."""
