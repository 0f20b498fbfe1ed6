# Needs only Python 3.11 or later: every target first sets up what it uses.
#
#   make demo                        generate, simulate, run and synthesize supercap
#   make test | test-full | lint | bench
#   make verilog | sim | synth | route [DESIGN=exp] [ARGS="--format binary32"]

PYTHON ?= python3
DESIGN ?= supercap
ARGS ?=

BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: setup test test-full lint demo verilog sim synth route bench clean

setup: $(INSTALLED)
	$(BIN)/tailrace setup

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"tailrace needs Python 3.11 or later; name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

test: setup
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

test-full: setup
	$(BIN)/pytest -n 2 --dist worksteal -m '' $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

demo: setup
	$(BIN)/tailrace verilog supercap -o build/supercap
	$(BIN)/tailrace sim supercap
	$(BIN)/tailrace run supercap -o build/supercap/charges.out
	$(BIN)/tailrace synth supercap

verilog: $(INSTALLED)
	$(BIN)/tailrace verilog '$(DESIGN)' -o build/verilog $(ARGS)

sim synth: $(INSTALLED)
	$(BIN)/tailrace $@ '$(DESIGN)' $(ARGS)

route: $(INSTALLED)
	$(BIN)/tailrace synth '$(DESIGN)' --route --part ecp5-85k $(ARGS)

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf build dist
