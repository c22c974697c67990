PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint docs benchmarks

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

# More processes than cores would fill the tests' waits, but each must import and compile for itself.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

test: .venv/dev
	$(PYTEST) -m "not thorough"

test-all: .venv/dev
	$(PYTEST)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict evodb cli migrations
	$(BIN)/lint-imports

# Rewrites the pictures, and the output that the manual shows. PAGE=formulas does one page.
docs: .venv/dev
	$(BIN)/python docs/pictures/draw.py
	EVODB_REWRITE_DOCS=1 $(BIN)/pytest --quiet tests/end_to_end/test_docs.py -k 'true_output and $(or $(PAGE),md)'

# Operon, a peer in the benchmarks, has no build for Python 3.15.
.venv/operon:
	python3.14 -m venv $@
	$@/bin/pip install --quiet pyoperon scikit-learn

benchmarks: .venv/benchmarks .venv/operon
	$(BIN)/python -m benchmarks $(ARGS)
