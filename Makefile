PYTHON ?= python3
BIN := .venv/bin

.PHONY: check test lint bench

check: .venv/.has-base
	$(BIN)/karush check

test: .venv/.has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.has-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.has-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@
