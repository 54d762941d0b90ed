PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
FORMULAS = $(addprefix phiblas/_,formulas.py translation.py coefficients.json)

.PHONY: build demo demo-dask test test-emulated lint compare bench clean

build: $(VENV)/built

demo: build
	$(BIN)/python examples/kalman.py
	$(BIN)/python examples/network.py
	$(BIN)/python examples/finite_elements.py
	$(BIN)/python examples/thin_film.py

demo-dask: build $(VENV)/test-tools
	$(BIN)/python examples/larger_than_memory.py

test: build $(VENV)/test-tools
	$(BIN)/python -m pytest --numprocesses auto

# Runs the kernels' 64-byte logic on a CPU without AVX-512.
test-emulated: $(VENV)/test-tools
	PHIBLAS_EMULATE_64=1 $(BIN)/pip install --quiet --editable .
	$(BIN)/python -m pytest -k emulated64

lint: $(VENV)/lint-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint src_pyx/*.pyx src_pyx/*.pxd src_pyx/*.pxi
	$(BIN)/mypy

compare: build $(VENV)/bench-tools
	$(BIN)/python -m bench.compare $(ARGS)

bench: build $(VENV)/bench-tools
	cd bench && $(abspath $(BIN))/asv machine --yes
	cd bench && $(abspath $(BIN))/asv run --python=same --set-commit-hash $$(git rev-parse HEAD) $(ARGS)

clean:
	rm -rf $(VENV) build *.egg-info phiblas/_native/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade "pip>=25.1"

$(VENV)/built: setup.py pyproject.toml $(FORMULAS) $(wildcard src_pyx/*.*) | $(BIN)/python
	@echo "Compiling phiblas, which takes about three minutes."
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/%-tools: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --group $*
	touch $@
