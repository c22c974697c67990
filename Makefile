PYTHON ?= python3
BIN := .venv/bin
QUICK_BIN ?= $(BIN)

# About a minute with compiling, and what is most likely to differ between versions of Python.
QUICK_TESTS := tests/cli/test_cli.py tests/end_to_end/test_platforms.py \
	tests/engine/test_ask_tell.py tests/evaluation/test_command.py tests/evaluation/test_pool.py \
	tests/gep/test_elementary.py tests/gep/test_jit.py tests/store/test_fixture.py tests/usercode

.PHONY: demo test test-quick lint benchmarks

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev .venv/benchmarks: .venv/base
	$(BIN)/pip install --quiet --editable '.[$(@F)]'
	touch $@

demo: .venv/base
	$(BIN)/evodb run examples/kepler/kepler.toml --db demo.sqlite
	$(BIN)/evodb lineage best --db demo.sqlite

test: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-quick: .venv/dev
	$(QUICK_BIN)/pytest -k 'not postgres' $(QUICK_TESTS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict evodb cli migrations
	$(BIN)/lint-imports

benchmarks: .venv/benchmarks
	$(BIN)/python -m benchmarks $(ARGS)
