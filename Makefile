# Every target sets up .venv first. `make help` lists them.
PYTHON ?= python3
BIN := .venv/bin
ENV := .venv/installed

.PHONY: help bench coupled demo test test-gpu lint pin

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9 -]+:.*## / {printf "%-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

$(ENV): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(ENV) ## Train LMF and Dual-LMF on generated data, and compare them
	$(BIN)/dlmf train -m dataset=demo model=lmf,dual_lmf

# TRIALS, SEEDS, DATA, DATASET and OUT are dlmf paper's settings; ARGS passes any others. See docs/paper.md.
PAPER_TARGETS := table1 table2 table3 table4 figure5 figure6
# The log level quiets PyTorch's profiler, which Table 4 uses.
PAPER = KINETO_LOG_LEVEL=5 $(BIN)/dlmf paper $(if $(TRIALS),trials=$(TRIALS)) $(if $(SEEDS),seeds=$(SEEDS)) \
	$(call quoted,data,$(DATA)) $(if $(DATASET),dataset=$(DATASET)) $(call quoted,hydra.run.dir,$(OUT)) $(ARGS)
# Once for the shell and once for Hydra, since a path may hold spaces, commas or an apostrophe.
quoted = $(if $2,'$1="$(subst ','\'',$2)"')
.PHONY: paper $(PAPER_TARGETS)

paper: $(ENV) ## Rerun every table and figure of the Dual-LMF paper; takes TRIALS=, SEEDS=, DATA=
	$(PAPER)

table1: ## Ten models on MOSI and POM
table2: ## Ten models on ICT-MMMO and YouTube
table3: ## FLOPs, with 2 to 6 modalities
table4: ## Memory and time
figure5: ## Correlation by time-step size
figure6: ## MAE by the two ranks
$(PAPER_TARGETS): $(ENV)
	$(PAPER) 'targets=[$@]'

coupled: $(ENV) ## Rerun the five experiments on coupled decompositions
	$(BIN)/python scripts/reproduce_coupled.py

test: $(ENV) ## Run the tests
	$(BIN)/pytest -n auto --dist worksteal

test-gpu: $(ENV) ## On a GPU, within ten minutes: its tests, then its speed targets; takes MOSI=FILE
	DLMF_TEST_GPU=1 $(BIN)/pytest -m cuda
	$(BIN)/python scripts/benchmark_gpu.py $(if $(MOSI),"$(MOSI)")

bench: $(ENV) ## Time every command, model and reader; MOSI=FILE adds the comparisons with stock Lightning
	$(BIN)/python scripts/benchmark_commands.py
	$(BIN)/python scripts/benchmark_alignment.py
	$(BIN)/python scripts/benchmark_coupled.py
	$(if $(MOSI),$(BIN)/python scripts/benchmark_training.py "$(MOSI)")
	$(if $(MOSI),$(BIN)/python scripts/benchmark_sweep.py speed "$(MOSI)" --trials $(or $(TRIALS),2000))

lint: $(ENV) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python scripts/pin_models.py --check

pin: $(ENV) ## After an edit to a built-in model that changes no result, keep stored runs valid
	$(BIN)/python scripts/pin_models.py
