PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs wheel lowest benchmarks

demo: .venv/installed
	$(BIN)/blindspot-pp aggregate examples/simulated_reviews.csv
	$(BIN)/blindspot-pp run catcher --feedback C --oracle lenient --budget 4000 --runs 1

test: .venv/installed-dev
	$(BIN)/pytest -n auto --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

# Installs the built wheel into a new environment, and runs it from outside the checkout.
wheel: .venv/installed-dev
	rm -rf dist
	$(BIN)/python -m build --wheel --outdir dist > /dev/null
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && cd "$$scratch" \
	  && $(CURDIR)/$(BIN)/python -m venv env \
	  && env/bin/python -m pip install --quiet --no-compile $(CURDIR)/dist/*.whl \
	  && env/bin/blindspot-pp aggregate $(CURDIR)/examples/simulated_reviews.csv -o answers.csv \
	  && env/bin/blindspot-pp report $(CURDIR)/examples/simulated_reviews.csv -o report.html

# Installs the lowest versions that pyproject.toml allows, and runs each command once.
lowest: .venv/installed-dev
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && cd "$$scratch" \
	  && $(CURDIR)/$(BIN)/uv venv --quiet --python $(CURDIR)/$(BIN)/python env \
	  && $(CURDIR)/$(BIN)/uv pip install --quiet --python env --resolution lowest-direct \
	     --editable $(CURDIR) \
	  && PATH="$$scratch/env/bin:$$PATH" JAX_COMPILATION_CACHE_DIR=kernels $(CURDIR)/.ci/commands

benchmarks: .venv/installed-dev
	$(BIN)/python benchmarks/update_docs.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev,dask,bench]"
	touch $@ .venv/installed
