PYTHON ?= python3
BIN = .venv/bin
BROWSER_TESTS = tests/views/test_browser.py
# These files compile many kernels of their own, or start many processes. `make slow` runs them.
COSTLY_TESTS = tests/test_docs.py tests/tables/test_fuzz.py tests/views/test_studies.py \
	$(patsubst %,tests/commands/test_%.py,export plugins) \
	$(patsubst %,tests/engine/test_%.py,compiled_steps lockstep) \
	$(patsubst %,tests/methods/test_%.py,compiled_plugins custom variance_reduction) \
	$(patsubst %,tests/objectives/test_%.py,custom_loss formula huber_and_poisson) \
	$(patsubst %,tests/reference/test_%.py,bounds hard_optima large_optima) \
	$(patsubst %,tests/reference/test_%.py,penalties_and_classes users_penalty) \
	$(patsubst %,tests/runner/test_%.py,faults second_compiler) \
	$(patsubst %,tests/store/test_%.py,curves embedded) \
	$(patsubst %,tests/verdict/test_%.py,functions losses plugins remedies row_losses)

# Idle BLAS threads sleep at once. By default they spin, on the cores that other tests need.
test slow: export OPENBLAS_THREAD_TIMEOUT = 4

.PHONY: sweep test slow browser audit lint bench pins lowest

sweep: .venv/installed
	$(BIN)/python -m gdexp -m optimizer.lr=0.1,0.01,0.001

# Many tests wait for other processes, so three workers keep two cores busy.
test: .venv/installed-dev
	$(BIN)/python -m pytest -q -n 3 -m "not slow" $(addprefix --ignore=,$(BROWSER_TESTS) $(COSTLY_TESTS))

# The rarer combinations and the longest tests. It is quicker once `make test` has filled the cache.
slow: .venv/installed-dev
	$(BIN)/python -m pytest -q -n 3 -m "not slow" $(COSTLY_TESTS)
	$(BIN)/python -m pytest -q -n 2 -m slow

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
