PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin
# Python then compiles only the modules that the tests use, in half the time that pip would take.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-services lint wheel

demo: $(VENV)/.installed
	$(BIN)/amzn-match demo --output_dir=demo_output

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder

test-services: $(VENV)/.installed-dev
	tests/services.sh $(BIN)/pytest -m services

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(VENV)/.installed
	$(BIN)/pip wheel --no-deps --wheel-dir=dist .

$(VENV)/.installed: setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --editable '.[dev,experiments]'
	touch $@ $(VENV)/.installed
