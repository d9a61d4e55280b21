PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint lock

demo: $(VENV)/.with-nothing
	$(BIN)/tiepoint demo

test: $(VENV)/.with-test
	$(BIN)/python -m pytest -q

lint: $(VENV)/.with-test $(VENV)/.with-lint
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. The lock holds names and versions alone, for every platform, so it works with any package index.
lock:
	uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 --no-header --no-annotate --output-file requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The stem names an extra, or is "nothing".
$(VENV)/.with-%: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable ".$(subst [nothing],,[$*])"
	$(BIN)/python -m compileall -q src
	touch $@
