PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-system lint

demo: .venv/run
	$(BIN)/noctule demo

test: .venv/dev
	$(BIN)/pytest -n 2 -m "not system"

test-system: .venv/dev system-packages
	$(BIN)/pytest -n 2 -m system

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

system-packages:
