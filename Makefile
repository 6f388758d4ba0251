PYTHON ?= python3
BIN := .venv/bin
# A file's tests share its servers and stores. Most of their time is imports, which use one core.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
UV := uv==0.13.15
# DeepSpeed and Ray look for ninja and python on the PATH.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install run test quick lint speed gpu-speed docs site tutorial lock

install: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(UV)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --requirement requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

run: install
	$(BIN)/idiomgrid run

test: install
	$(PYTEST)

quick: install
	$(PYTEST) -m 'not slow and not optin'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: install
	$(BIN)/python -m benchmarks.speed

gpu-speed: install
	$(BIN)/python -m benchmarks.speed.gpu

docs: install
	$(BIN)/python docs/write_settings.py

# The manual as a site, in site/. `mkdocs serve` shows it, with its search.
site: install
	$(BIN)/mkdocs build --strict

tutorial: install
	$(BIN)/python docs/write_tutorial.py

# Versions are chosen with the vllm extra in view, so that adding it later changes none of them.
COMPILE := $(BIN)/uv pip compile --quiet pyproject.toml --group dev --universal --python-version 3.11 --no-header --no-annotate
lock:
	$(COMPILE) --extra vllm --output-file .venv/with-vllm.lock
	$(COMPILE) --constraint .venv/with-vllm.lock --output-file requirements.lock
