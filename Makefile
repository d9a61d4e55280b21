PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-oldest test-windows lint lock

demo: $(VENV)/.with-nothing
	$(BIN)/tiepoint demo

test: $(VENV)/.with-test
	$(BIN)/python -m pytest -q

# The lowest version that pyproject.toml allows of each dependency, on the tests that lean on them most. It shares the
# compiled kernels of `make test`.
OLDEST := build/oldest
OLDEST_TESTS := tests/cli tests/export tests/photos tests/releases tests/report tests/formats/test_tables.py \
	tests/geometry/test_geodesy.py tests/mapping/poses tests/mapping/test_correspondences.py \
	tests/jit/test_overrides.py tests/test_process.py tests/test_sklearn.py

test-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/python -m pytest -q $(OLDEST_TESTS)

# Windows's Python and wheels, under Wine. Needs wine, micromamba and uv; TESTS may hold arguments for pytest.
WINDOWS := build/windows
# NumPy calls functions that Wine's own C runtime lacks, so the one that comes with Python is used.
WINE := WINEPREFIX="$(abspath $(WINDOWS))/wine" WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe=d" wine

test-windows: $(WINDOWS)/.installed
	PYTHONPATH="$(CURDIR)/src" $(WINE) $(WINDOWS)/python/python.exe -m pytest -q $(TESTS)

lint: $(VENV)/.with-test $(VENV)/.with-lint
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. A lock holds names and versions alone, for every platform, so it works with any package index.
COMPILE := uv pip compile pyproject.toml --quiet --python-version 3.11 --no-header --no-annotate
lock:
	$(COMPILE) --all-extras --universal --output-file requirements.lock
	$(COMPILE) --upgrade --extra test --resolution lowest-direct --only-binary :all: --output-file requirements-oldest.lock

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The stem names an extra, or is "nothing".
$(VENV)/.with-%: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable ".$(subst [nothing],,[$*])"
	$(BIN)/python -m compileall -q src
	touch $@

$(OLDEST)/.installed: pyproject.toml requirements-oldest.lock
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint requirements-oldest.lock --editable ".[test]"
	touch $@

$(WINDOWS)/python/python.exe:
	micromamba create --quiet --yes --prefix "$(abspath $(@D))" --platform win-64 --channel conda-forge python=3.11
	$(WINE) winecfg -v win10

$(WINDOWS)/.installed: pyproject.toml requirements.lock .ci/wine_sitecustomize.py | $(WINDOWS)/python/python.exe
	cp .ci/wine_sitecustomize.py $(WINDOWS)/python/Lib/site-packages/sitecustomize.py
	uv pip install --quiet --python-platform windows --python-version 3.11 --only-binary :all: \
		--target $(WINDOWS)/python/Lib/site-packages --constraint requirements.lock --requirement pyproject.toml --extra test
	touch $@
