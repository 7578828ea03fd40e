# Needs only Python 3.14 or later and make. Everything is installed into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PIP = $(BIN)/python -m pip install --quiet
PYTEST = $(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadgroup
KERNEL_TESTS = tests/engine tests/builders tests/model tests/learners/test_properties.py tests/estimators/test_hard_cases.py

.PHONY: demo test test-onnx test-kernels test-heavy lint docs peers

demo: $(VENV)/.core
	$(BIN)/hornbeam fit examples/penguins.csv --max-leaf-nodes 4

test: $(VENV)/.development
	$(PYTEST)

# The part of `test` that is skipped where onnxruntime has no build.
test-onnx: $(VENV)/.development
	$(PYTEST) -k "onnx or exports.md or test_units or test_scoring_files"

# The first run has Numba's bounds checks on, and so needs a cache of its own. The second compiles nothing.
test-kernels: $(VENV)/.development
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(abspath $(VENV))/bounds-checked $(PYTEST) $(KERNEL_TESTS)
	NUMBA_DISABLE_JIT=1 $(PYTEST) -W "ignore::RuntimeWarning" tests/learners/test_textbook.py tests/engine -k "not threads and not fast_paths"

# MySQL, ClickHouse, Spark and a PMML engine, and the largest inputs. It needs mysqld and Java.
test-heavy: $(VENV)/.development
	$(PIP) --group engines
	$(PYTEST) -m heavy

# The front end's checks need Node.js 26.
lint: $(VENV)/.development node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/eslint src
	node_modules/.bin/tsc

docs: $(VENV)/.development
	$(BIN)/mkdocs build --strict

peers: $(VENV)/.development
	$(PIP) --group peers

node_modules/.installed: package.json
	npm install --silent --no-package-lock --ignore-scripts
	touch $@

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	touch $@

$(VENV)/.development: $(VENV)/.core
	$(PIP) --editable ".[all]" --group test --group lint --group docs
	touch $@
