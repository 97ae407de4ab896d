PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo docs install test test-slow test-slurm test-gpu gpu-bundle benchmark lint format

demo: $(INSTALLED)
	$(BIN)/snakemake all --config preset=demo brief=True
	$(BIN)/snakemake --report report.html --config brief=True
	@echo "Wrote report.html. Open it in a browser; its first page has the findings."

docs: $(INSTALLED)
	NO_MKDOCS_2_WARNING=1 $(BIN)/python -m mkdocs build --strict

install: $(INSTALLED)

$(INSTALLED): pyproject.toml envs/constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint envs/constraints.txt --editable ".[dev]"
	@# On all cores, unlike pip. A few of the libraries' files are for other Pythons, and fail.
	@$(BIN)/python -m compileall -qq -j 0 .venv/lib fedcore >/dev/null 2>&1 || true
	touch $@

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: $(INSTALLED)
	$(BIN)/pytest -m "slow and not long" --numprocesses 2 --dist worksteal

# Each test has a Slurm of its own, and spends most of its time waiting for it.
test-slurm: $(INSTALLED)
	$(BIN)/pytest -m "slurm and not long" --numprocesses 4

# These two install nothing, because a GPU machine may have no network. See docs/gpu.md.
GPU_PYTHON ?= $(if $(wildcard $(INSTALLED)),$(BIN)/python,$(PYTHON))

test-gpu:
	$(GPU_PYTHON) -m gpu_check

gpu-bundle:
	$(GPU_PYTHON) -m gpu_check.bundle

# pfl's pins conflict with the workflow's, so it and what only it needs go into a folder apart.
benchmark: $(INSTALLED)
	test -d .venv/peers || $(BIN)/python -m pip install --quiet --no-deps --target .venv/peers \
		--requirement benchmarks/peers.txt
	$(BIN)/python -m benchmarks

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile workflow

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .
	$(BIN)/snakefmt Snakefile workflow
