PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
TEST_TOOLS := .venv/test-tools
PIP_INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: install demo test lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 14) else "the pinned versions need Python 3.11 to 3.13: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) ".[ray,optuna,tensorboard,fsspec]"
	touch $@

# They include PyTorch and JAX, which the demo shouldn't wait for.
$(TEST_TOOLS): $(INSTALLED)
	$(PIP_INSTALL) ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/l2l sweep experiments/demo.yaml --workers 2
	$(BIN)/l2l evaluate --problem digits --target validation --path runs/demo --num_epochs 20 \
	  --baselines SGD,Nesterov,RMSprop,Adam,Adam+decay,AdamW,Muon --plot runs/demo/curves.png

test: $(TEST_TOOLS)
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

lint: $(TEST_TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
