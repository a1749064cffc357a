PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test

quickstart: .venv/installed
	$(BIN)/python cli.py fit --config configs/quickstart.yaml

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
