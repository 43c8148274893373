PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
INSTALLED := .venv/installed-$(PYTHON_VERSION)

.PHONY: install demo test test-slow lint lock

install: $(INSTALLED)

# An environment of another Python version is replaced.
$(INSTALLED): requirements.txt pyproject.toml
	test -x $(BIN)/python$(PYTHON_VERSION) || $(PYTHON) -m venv --clear .venv
	test -x $(BIN)/uv || $(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--requirement requirements.txt --editable .
	touch $@

demo: install
	$(BIN)/cobra demo

# Spark is started once beforehand, so that the two workers do not race to download its jars.
test: install
	$(BIN)/python -W ignore tests/conftest.py
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: install
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --upgrade \
		--python-version $(PYTHON_VERSION) --no-annotate --custom-compile-command "make lock" \
		--output-file requirements.txt
