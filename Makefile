PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
TOOLS = PATH="$(abspath $(BIN)):$$PATH"
FORMULAS = $(addprefix phiblas/_,formulas.py translation.py coefficients.json)
SOURCES = setup.py pyproject.toml $(FORMULAS) $(wildcard src_pyx/*.*)
PYTEST = -m pytest --numprocesses auto

.PHONY: build demo demo-dask demo-torch test test-emulated test-sanitized test-stress test-wheel \
	lint docs wheel build-from-wheel compare bench clean

build: $(VENV)/built

demo: build
	$(BIN)/python examples/kalman.py
	$(BIN)/python examples/network.py
	$(BIN)/python examples/finite_elements.py
	$(BIN)/python examples/thin_film.py

demo-dask: build $(VENV)/test-tools
	$(BIN)/python examples/larger_than_memory.py

demo-torch: build $(VENV)/torch-tools
	$(BIN)/python examples/physics_informed.py

test: build $(VENV)/test-tools
	$(BIN)/python $(PYTEST) $(ARGS)

test-stress: build $(VENV)/test-tools
	$(BIN)/python -m pytest --stress -rP tests/test_stress.py tests/test_fuzz.py $(ARGS)

# These two build a variant outside the source folder; -P keeps that folder off the path.
test-emulated: $(VENV)/test-tools
	$(call variant,PHIBLAS_BUILD_ISAS=emulated64)
	PYTHONPATH=$(CURDIR)/build/$@/site $(BIN)/python -P $(PYTEST) -k emulated64 $(ARGS)

test-sanitized: $(VENV)/test-tools
	$(call variant,PHIBLAS_SANITIZE=1)
	PYTHONPATH=$(CURDIR)/build/$@/site PYTHONSAFEPATH=1 PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	$(BIN)/python $(PYTEST) --capture sys -m "not unsanitized" $(ARGS)

define variant
	rm -rf build/$@ && mkdir -p build/$@
	cp -R setup.py pyproject.toml README.md src_pyx phiblas build/$@
	$(1) $(BIN)/pip install --quiet --target build/$@/site --no-deps ./build/$@
endef

# An sdist, a wheel built from it, and that wheel with its OpenMP runtime inside.
wheel: $(VENV)/wheel-tools
	rm -rf dist
	$(BIN)/python -m build --quiet
	$(TOOLS) auditwheel repair --strip --wheel-dir dist dist/*.whl
	rm dist/*-linux_*.whl

# In place of `build`, so that CI compiles once and tests what it would ship.
build-from-wheel: wheel
	$(BIN)/pip install --quiet dist/*.whl
	$(BIN)/python -m zipfile --extract dist/*.whl build/wheel
	cp build/wheel/phiblas/_native/*.so phiblas/_native
	cp -R build/wheel/phiblas.libs .
	touch $(VENV)/built

# In a new environment outside the checkout.
test-wheel: wheel
	place=$$(mktemp -d) && trap 'rm -rf "$$place"' EXIT && $(PYTHON) -m venv $$place && \
	$(BIN)/pip --python $$place/bin/python install --quiet --group wheel-test dist/*.whl && \
	cp -R examples tests pyproject.toml $$place && cd $$place && \
	bin/python examples/kalman.py && bin/python -m pytest -q tests/test_edge_cases.py $(ARGS)

lint: $(VENV)/lint-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(TOOLS) cython-lint src_pyx/*.pyx src_pyx/*.pxd src_pyx/*.pxi
	$(BIN)/mypy

docs: build $(VENV)/docs-tools
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/site

compare: build $(VENV)/bench-tools
	$(BIN)/python -m bench.compare $(ARGS)

bench: build $(VENV)/bench-tools
	cd bench && $(TOOLS) asv machine --yes
	cd bench && $(TOOLS) asv run --python=same --set-commit-hash $$(git rev-parse HEAD) $(ARGS)
	cd bench && $(TOOLS) asv publish

clean:
	rm -rf $(VENV) build dist *.egg-info phiblas.libs phiblas/_native/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: $(SOURCES) | $(BIN)/python
	@echo "Compiling phiblas, which takes about five minutes."
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/%-tools: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --group $*
	touch $@
