PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: quickstart test test-slow drill lint speed speed-gpu

quickstart: $(VENV)/.installed
	$(BIN)/fedaudio run benchmarks/quickstart.toml

test: $(VENV)/.installed-dev
	$(BIN)/pytest

test-slow: $(VENV)/.installed-dev $(VENV)/.installed-peers
	$(BIN)/pytest -m slow

drill: $(VENV)/.installed-dev
	$(BIN)/python -m tests.sweep.kill_drill

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: $(VENV)/.installed-peers
	$(BIN)/python -m benchmarks.speed

speed-gpu: $(VENV)/.installed-dev $(VENV)/.installed-peers
	$(BIN)/python -m benchmarks.speed.gpu

# features, stages, scale or report
speed-%: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.speed.$*

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

# pfl declares Python < 3.13, but is pure Python. `make test-slow` checks that it trains correctly here.
$(VENV)/.installed-peers: $(VENV)/.installed-speed
	$(BIN)/pip install --no-deps --ignore-requires-python 'pfl>=0.6'
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[$*]'
	touch $@
