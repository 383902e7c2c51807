PYTHON ?= python3
BIN := .venv/bin

.PHONY: render test test-slow test-quick coverage lint docs benchmark

render: .venv/installed  ## Render the example inventories and show the result
	$(BIN)/gpugen render
	$(BIN)/gpugen show

test: .tools/fetched  ## All but the slow tests, partly on a real control plane
	$(BIN)/pytest -n 3 --dist worksteal -m "not slow" $(PYTEST_FLAGS)

test-slow: .tools/fetched  ## The rest: long scenarios, long searches, a browser and installs
	$(BIN)/pytest -n 3 --dist worksteal -m slow $(PYTEST_FLAGS)

test-quick: .tools/fetched  ## The tests that need no cluster, browser or install
	$(BIN)/pytest -n 2 --dist worksteal -m "not cluster and not slow" $(PYTEST_FLAGS)

coverage: .venv/developing  ## Fail unless the core's own tests take 90% of its branches
	$(BIN)/coverage run -m pytest -q -m "not slow" tests/core
	$(BIN)/coverage report
	$(BIN)/coverage json -q -o - | $(BIN)/python -c 'import json, sys; totals = json.load(sys.stdin)["totals"]; \
		share = totals["covered_branches"] / totals["num_branches"]; print(f"branches: {share:.1%}"); sys.exit(share < 0.9)'

lint: .venv/developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed  ## Write the generated pages again
	$(BIN)/python scripts/generate_docs.py

benchmark: .tools/fetched
	$(BIN)/python -m benchmarks

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q gen
	@touch $@

.venv/developing: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@

.tools/fetched: .venv/developing scripts/fetch_tools.py
	$(BIN)/python scripts/fetch_tools.py
	@mkdir -p .tools && touch $@
