PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: install run test test-slow lint bench soak

install: .venv/.installed

run: install
	$(BIN)/python main.py --config configs/a3c_stock.yaml

test: .venv/.installed-test
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

test-slow: .venv/.installed-test
	$(BIN)/python -m pytest -m slow

# mypy reads the libraries of every extra.
lint: .venv/.installed-test .venv/.installed-bench .venv/.installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# RLtools needs a C++ compiler, and is at its best with OpenBLAS (Debian: g++ and libopenblas-dev).
bench: .venv/.installed-bench .venv-peers/.installed
	$(BIN)/python -m benchmarks.speed

soak: install
	$(BIN)/python -m benchmarks.soak

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) .
	$(BIN)/python -m a3c.kernels.loading
	touch $@

.venv/.installed-%: .venv/.installed
	$(INSTALL) ".[$*]"
	touch $@

.venv-peers/.installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	touch $@
