PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs dist

demo: .venv/examples
	$(BIN)/python examples/before_after.py demo

test: .venv/dev
	$(BIN)/pytest -q

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/dev
	$(BIN)/sphinx-build -W --keep-going -q docs docs/_build

dist: .venv/dev
	rm -rf build dist
	$(BIN)/python -m build
	$(BIN)/twine check --strict dist/*

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/examples .venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$(@F)]'
	touch $@
