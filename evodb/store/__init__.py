"""The database: schema, writer and reader."""
