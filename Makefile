PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks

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

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict evodb cli migrations
	$(BIN)/lint-imports

# Operon, a peer in the benchmarks, has no build for Python 3.15.
.venv/operon:
	python3.14 -m venv $@
	$@/bin/pip install --quiet pyoperon scikit-learn

benchmarks: .venv/benchmarks .venv/operon
	$(BIN)/python -m benchmarks $(ARGS)
