"""`python -m evodb`."""

from importlib import import_module

# Type checkers cannot follow a plain import of `evodb.cli`, whose source lies outside this folder.
import_module("evodb.cli.main").main(prog_name="evodb")
