"""`python -m evodb`."""

from importlib import import_module

import_module("evodb.cli.main").main(prog_name="evodb")
