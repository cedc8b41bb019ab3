# Every target sets up what it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# Without cached byte code, each process that a test starts would compile the package again.
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -n 2

.PHONY: demo ui test test-full test-fast lint bench bench-memory bench-cases bench-scale bench-tables bench-growth bench-trino docs constraints

demo: .venv/.base
	@$(BIN)/recon demo .

ui: .venv/.base
	$(BIN)/recon ui

test: .venv/.dev
	$(PYTEST) -m "not heavy"

test-full: .venv/.full
	$(PYTEST)

test-fast: .venv/.dev
	$(PYTEST) -m "not slow and not heavy"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.full
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-memory: .venv/.dev
	$(BIN)/python -m benchmarks.memory $(ARGS)

bench-cases: .venv/.dev
	$(BIN)/python -m benchmarks.cases $(ARGS)

bench-scale: .venv/.dev
	$(BIN)/python -m benchmarks.scale $(ARGS)

bench-tables: .venv/.dev
	$(BIN)/python -m benchmarks.many_tables $(ARGS)

bench-growth: .venv/.dev
	$(BIN)/python -m benchmarks.growth $(ARGS)

bench-trino: .venv/.full
	$(BIN)/python -m benchmarks.trino $(ARGS)

docs: .venv/.dev
	$(BIN)/python -m docs.type_matrix
	$(BIN)/python -m docs.spec_schema

constraints: .venv/.dev
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Recon needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e .
	@$(BIN)/python -m compileall -q recon_assets
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e '.[dev]'
	@$(BIN)/python -m compileall -q recon_assets
	@touch $@ .venv/.base

.venv/.full: .venv/.dev
	$(PIP) -e '.[dev-full]'
	@touch $@
