PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
SQLGLOTC := $(VENV)/sqlglotc

.PHONY: run test test-slow test-cluster test-sqlglotc soak bench lint format docs lock

run: $(INSTALLED)
	@exec $(BIN)/airflow-maxcompute up dags/tasks --dags dags --templates dags/templates --keep '1 day' $(ARGS)

test: $(INSTALLED)
	$(BIN)/python -m pytest -m "not slow and not cluster" $(ARGS)

test-slow: $(INSTALLED)
	$(BIN)/python -m pytest -m slow $(ARGS)

# These two need PostgreSQL's and Redis's servers installed, and start their own.
test-cluster: $(INSTALLED)
	$(BIN)/python -m pytest -m cluster $(ARGS)

soak: $(INSTALLED)
	$(BIN)/python -m tests.cluster.soak $(ARGS)

# The tests of SQL again on sqlglot's compiled form, which is kept apart so that `make test` runs without it.
test-sqlglotc: $(INSTALLED)
	rm -rf $(SQLGLOTC)
	$(BIN)/pip install --quiet --no-deps --target $(SQLGLOTC) \
		$$(grep '^sqlglot==' requirements.lock) $$(sed -n 's/^sqlglot==/sqlglotc==/p' requirements.lock)
	PYTHONPATH=$(abspath $(SQLGLOTC)) $(BIN)/python -c "import sqlglot.parser as p; assert p.__file__.endswith('.so')"
	PYTHONPATH=$(abspath $(SQLGLOTC)) $(BIN)/python -m pytest tests/sql tests/engine tests/fuzzing tests/cli $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: $(INSTALLED)
	$(BIN)/python docs/function_table.py

# Needs uv. Keeps the versions that still fit; pass ARGS=--upgrade for newer ones.
lock:
	uv pip compile pyproject.toml --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock $(ARGS)

$(INSTALLED): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	@echo "Installing into $(VENV); this takes a minute or two"
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --no-deps --requirement requirements.lock
	@$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@
