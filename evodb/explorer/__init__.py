"""The live explorer: a server for the pages."""
