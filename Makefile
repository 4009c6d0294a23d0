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

wheel: .venv/.installed-dev
	rm -rf dist
	$(BIN)/python -m build
	PYTHON=$(PYTHON) bash .ci/try-install dist/*.whl

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/.installed
