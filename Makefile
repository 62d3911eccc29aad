PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/.core
	$(BIN)/backdoor-theory predict --plot demo.png
	$(BIN)/backdoor-theory formula alpha-star

# Two workers share the cores, so each gets one thread.
test: .venv/.dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 $(BIN)/pytest -q -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.dev
	$(BIN)/sphinx-build -q -W -E -d docs/_build/doctrees -b doctest docs docs/_build/doctest
	$(BIN)/sphinx-build -q -W -d docs/_build/doctrees -b html docs docs/_build/html

bench: .venv/.dev
	$(BIN)/python -m benchmarks

.venv/.core: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: .venv/.core
	$(BIN)/pip install -q torch==2.13.0 -e '.[dev]'
	touch $@
