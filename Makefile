PYTHON ?= python3
BIN := .venv/bin
FOR_DEMO := .venv/installed-for-demo
INSTALLED := .venv/installed
PIP_INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: install demo quick test lint docs

install: $(INSTALLED)

$(FOR_DEMO): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 14) else "the pinned versions need Python 3.11 to 3.13: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) .
	touch $@

# The extras include PyTorch and JAX, which the demo shouldn't wait for.
$(INSTALLED): $(FOR_DEMO)
	$(PIP_INSTALL) ".[dev]"
	touch $@

demo: $(FOR_DEMO)
	$(BIN)/l2l sweep experiments/demo.yaml --workers 2
	$(BIN)/l2l evaluate --path runs/demo --num_epochs 20 --plot runs/demo/curves.png

# The tests start many processes, which shouldn't each compile the source.
test: $(INSTALLED)
	$(BIN)/python -m compileall -q l2l problems
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

quick: $(INSTALLED)
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal @tests/quick.txt

docs: $(INSTALLED)
	$(BIN)/mkdocs build --quiet
	@echo Open site/index.html.

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
