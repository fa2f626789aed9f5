PYTHON ?= python3
BIN := .venv/bin

.PHONY: check test lint sdist bench

check: .venv/.has-base
	$(BIN)/karush check

test: .venv/.has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

sdist: | $(BIN)/uv
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; \
	$(BIN)/uv build --quiet --sdist --python $(BIN)/python --out-dir "$$folder"; \
	$(BIN)/uv venv --quiet --python $(BIN)/python "$$folder/env"; \
	$(BIN)/uv pip install --quiet --python "$$folder/env" "$$folder"/karush-*.tar.gz; \
	cd "$$folder"; env/bin/karush check

# adelie asks for NumPy 1, but what the benchmarks call of it works with NumPy 2.
bench: .venv/.has-bench
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps adelie
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.has-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@
