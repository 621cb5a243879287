# TORCH_INDEX names another package index for PyTorch, such as one of its CPU-only builds.
PYTHON ?= python3
TORCH = torch==2.13.0
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/recpfn demo

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile $(TORCH) $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX))
	$(BIN)/pip install --quiet --no-compile $(TORCH) --editable '.[demo,dev,plot,ray,serve]'
	touch $@
