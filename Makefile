# Each target sets up what it needs, and does so again when pyproject.toml changes.
# To choose the interpreter of a new environment: make test PYTHON=python3.13
PYTHON ?= python3
ARGS ?=

# The peers pin their own versions of NumPy, so they live apart.
PEERS := .venv-benchmark

# Python writes no bytecode under PYTHONDONTWRITEBYTECODE, and would compile mcfit at every start.
COMPILE := -m compileall -q mcfit

.PHONY: demo install test lint benchmark
.DELETE_ON_ERROR:

demo: install
	.venv/bin/mcfit run configs/decay.yaml

install: .venv/.required
	@.venv/bin/python $(COMPILE)

test: install .venv/.test
	.venv/bin/pytest -n auto $(ARGS)

lint: .venv/.lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

benchmark: $(PEERS)/.benchmark
	@$(PEERS)/bin/python $(COMPILE)
	$(PEERS)/bin/python benchmarks/run.py $(ARGS)

.venv/.required $(PEERS)/.required: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("mcfit needs Python 3.11 or later. Name one, as in: make PYTHON=python3.13")'
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable .
	@touch $@

# pip reads dependency groups from version 25.1.
.venv/.groups $(PEERS)/.groups: %/.groups: %/.required
	$(@D)/bin/python -m pip install --quiet 'pip>=25.1'
	@touch $@

.venv/.test: .venv/.groups
	.venv/bin/python -m pip install --quiet --editable '.[cluster,netcdf]' --group test
	@touch $@

# mypy reads the types of the extras too.
.venv/.lint: .venv/.test
	.venv/bin/python -m pip install --quiet --group lint
	@touch $@

$(PEERS)/.benchmark: $(PEERS)/.groups
	$(PEERS)/bin/python -m pip install --quiet --editable '.[cluster,netcdf]' --group benchmark
	@touch $@
