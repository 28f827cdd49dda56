PYTHON ?= python3
BIN = .venv/bin
BROWSER_TESTS = tests/views/test_browser.py
# These compile many kernels of their own, or carry out many sweeps. `make slow` runs them.
COSTLY_TESTS = tests/runner tests/store tests/views tests/test_docs.py \
	$(patsubst %,tests/commands/test_%.py,export links outputs plugins reproduce) \
	$(patsubst %,tests/config/test_%.py,habits) \
	$(patsubst %,tests/engine/test_%.py,compiled_steps lockstep) \
	$(patsubst %,tests/methods/test_%.py,compiled_plugins custom variance_reduction) \
	$(patsubst %,tests/objectives/test_%.py,custom_loss formula huber_and_poisson) \
	$(patsubst %,tests/reference/test_%.py,bounds hard_optima large_optima) \
	$(patsubst %,tests/reference/test_%.py,penalties_and_classes users_penalty) \
	$(patsubst %,tests/tables/test_%.py,fuzz privacy) \
	$(patsubst %,tests/verdict/test_%.py,functions intervals losses plugins remedies row_losses wins)

# Idle BLAS threads sleep at once. By default they spin, on the cores that other tests need.
test slow: export OPENBLAS_THREAD_TIMEOUT = 4

.PHONY: sweep test slow browser audit lint bench pins lowest

sweep: .venv/installed
	$(BIN)/python -m gdexp -m optimizer.lr=0.1,0.01,0.001

# Many tests wait for other processes, so three workers keep two cores busy.
test: .venv/installed-dev
	$(BIN)/python -m pytest -q -n 3 -m "not slow" $(addprefix --ignore=,$(COSTLY_TESTS))

# The rarer combinations and the longest tests. It is quicker once `make test` has filled the cache.
slow: .venv/installed-dev
	$(BIN)/python -m pytest -q -n 3 -m "not slow" --ignore=$(BROWSER_TESTS) $(COSTLY_TESTS)
	$(BIN)/python -m pytest -q -n 2 -m slow --ignore=$(BROWSER_TESTS)

# Needs Chromium.
browser: .venv/installed-dev
	$(BIN)/python -m pytest -q -n 2 $(BROWSER_TESTS)

# Most of a short audit is compiling, so it is no part of the tests.
PROBLEMS ?= 5000
audit: .venv/installed-dev
	$(BIN)/python -m tests.audit $(PROBLEMS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-dev
	$(BIN)/python -m pip install -q -c requirements.txt \
		benchopt==1.10.0 celer==0.7.4 glum==3.4.1 jax==0.10.2 skglm==0.5
	$(BIN)/python -m benchmarks

# Needs uv. The pins hold for every supported platform and Python.
pins:
	uv pip compile -q pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate -o requirements.txt

# Needs uv. The tests on the lowest versions that pyproject.toml allows.
lowest:
	uv venv -q --clear --python 3.11 .venv/lowest
	uv pip install -q --python .venv/lowest --resolution lowest-direct -r pyproject.toml \
		--extra joblib --extra slurm \
		$$(grep -E '^(hypothesis|ipykernel|openpyxl|playwright|pytest|sympy)' requirements.txt)
	.venv/lowest/bin/python -m pytest -q -n 3

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c requirements.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install -q -r requirements.txt
	touch $@
