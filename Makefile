PYTHON ?= python3
BIN := .venv/bin
# An integration NAME has an extra, constraints/NAME.txt, tests/integrations/NAME/ and its own .venvs/NAME.
INTEGRATIONS := $(basename $(notdir $(wildcard constraints/*.txt)))
INTEGRATION_TESTS := $(INTEGRATIONS:%=test-%)
INTEGRATION_PYTHON ?= 3.12
VENVS ?= .venvs

.PHONY: demo test test-integrations $(INTEGRATION_TESTS) lint setup

demo: setup
	$(BIN)/soundproof demo

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-integrations: $(INTEGRATION_TESTS)

$(INTEGRATION_TESTS): test-%: $(VENVS)/%/.installed
	$(VENVS)/$*/bin/pytest tests/integrations/$*

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

$(VENVS)/lm/.installed: INTEGRATION_PYTHON = 3.11

$(VENVS)/%/.installed: pyproject.toml constraints/%.txt | setup
	python=$$($(BIN)/python tests/integrations/find_python.py $(INTEGRATION_PYTHON)) && "$$python" -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints/$*.txt --editable ".[$*]" pytest pytest-timeout
	touch $@
