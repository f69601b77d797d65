# Each target sets up .venv by itself. PYTHON must be 3.11 or newer.
PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
BIN := $(VENV)/bin

.PHONY: demo docs test test-all lint types style test-lowest test-gpu

demo: $(VENV)/.plain
	$(BIN)/rung demo

docs: $(VENV)/.dev
	$(BIN)/zensical build --clean --strict

test: $(VENV)/.dev
	$(MAKE) --jobs 2 lint docs
	$(BIN)/pytest -n 2 --dist loadfile -m 'not slow'

test-all: test
	$(BIN)/pytest -n 2 --dist loadfile -m slow

# Every direct requirement at its lower bound, and then the losses beside the oldest torch alone.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[dev]'
	$(LOWEST)/bin/pytest -n 2 --dist loadfile
	$(PYTHON) -m venv $(LOWEST)-losses
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)-losses --resolution lowest-direct './packaging/slim[losses]' 'pytest>=8'
	$(LOWEST)-losses/bin/pytest --noconftest tests/methods/test_contract.py

test-gpu: $(VENV)/.dev
	$(BIN)/python tests/gpu_timings.py present
	$(BIN)/pytest -m gpu
	$(BIN)/python tests/gpu_timings.py

lint: types style

types: $(VENV)/.dev
	$(BIN)/mypy

style: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	if command -v npm >/dev/null; then npm install --silent --no-audit --no-fund && npm run --silent check && npm run --silent test; \
	else echo "Without Node.js, the page's scripts are not checked."; fi

$(VENV)/.plain: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.plain
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
