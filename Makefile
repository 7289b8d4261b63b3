# Every target sets up .venv first. `make help` lists them.
PYTHON ?= python3
BIN := .venv/bin
ENV := .venv/installed

.PHONY: help coupled demo test lint

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9 ]+:.*## / {printf "%-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

$(ENV): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(ENV) ## Train LMF and Dual-LMF on generated data, and compare them
	$(BIN)/dlmf train -m dataset=demo model=lmf,dual_lmf

coupled: $(ENV) ## Rerun the five experiments on coupled decompositions
	$(BIN)/python scripts/reproduce_coupled.py

test: $(ENV) ## Run the tests
	$(BIN)/pytest -n auto --dist worksteal

lint: $(ENV) ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
