PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: quickstart test test-slow drill lint speed speed-gpu

quickstart: $(VENV)/.installed
	$(BIN)/fedaudio run benchmarks/quickstart.toml

test: $(VENV)/.installed-dev
	$(BIN)/pytest

test-slow: $(VENV)/.installed-dev $(VENV)/.installed-speed
	$(BIN)/pytest -m slow

drill: $(VENV)/.installed-dev
	$(BIN)/python -m tests.sweep.kill_drill

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: $(VENV)/.installed-speed
	$(BIN)/python -m benchmarks.speed

speed-gpu: $(VENV)/.installed-dev $(VENV)/.installed-speed
	$(BIN)/python -m benchmarks.speed.gpu

# features, stages, scale or report
speed-%: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.speed.$*

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[$*]'
	touch $@
