PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs wheel

demo: .venv/.installed
	$(BIN)/elliptic demo

test: .venv/.installed-dev
	$(BIN)/pytest -q -n 2

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed-dev
	$(BIN)/mkdocs build --strict

wheel: .venv/.installed-build
	rm -rf dist
	$(BIN)/python -m build
	PYTHON=$(PYTHON) bash .ci/try-install dist/*.whl

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# Apart from the rest, so that `make -j2` tries the wheel while they are being installed.
.venv/.installed-build: | $(BIN)/python
	$(BIN)/pip install --quiet build
	touch $@

.venv/.installed-dev: pyproject.toml | .venv/.installed-build
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@ .venv/.installed
