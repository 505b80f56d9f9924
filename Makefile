PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint test-lowest

demo: $(VENV)/.product
	$(BIN)/homeroom demo

test: $(VENV)/.development
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# Every test, with each dependency at its lowest bound.
test-lowest:
	$(PYTHON) -m venv --clear $(VENV)-lowest
	.ci/lowest >$(VENV)-lowest/constraints.txt
	$(VENV)-lowest/bin/pip install --quiet --constraint $(VENV)-lowest/constraints.txt --editable '.[deploy,dev]'
	$(VENV)-lowest/bin/pytest --numprocesses 2 --dist loadgroup

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.development: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[deploy,dev]'
	touch $@
