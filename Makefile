UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --locked
FIRST_SEED ?= 0
HISTORIES ?= 10000

.PHONY: help demo test e2e bench soak lint format generate

help: ## List the targets
	@sed -n 's/^\([a-z0-9]*\):.* ## /\1	/p' Makefile | expand -t 12

demo: | $(UV) ## Queue, stop and finish a job on a real control plane
	$(RUN) pykueue sandbox config/samples/demo.sh

test: | $(UV) ## Run the unit tests and the end-to-end scenarios marked `smoke`
	$(RUN) pytest tests -n logical
	$(RUN) pytest e2e -m smoke -n auto --maxprocesses 3 --dist worksteal

e2e: | $(UV) ## Run all end-to-end scenarios, or ARGS="e2e/core -k limit"
	$(RUN) pytest -o testpaths=e2e -n auto --dist worksteal $(ARGS)

bench: | $(UV) ## Run the benchmarks, or ARGS="drain jobs --runs 3"
	$(if $(ARGS),,$(RUN) python -m tests.benchmarks)
	$(RUN) python -m e2e.bench $(ARGS)

soak: | $(UV) ## Run the fault simulator on all cores, with FIRST_SEED=0 HISTORIES=10000
	@$(RUN) python -m tests.simulator soak --first-seed $(FIRST_SEED) --histories $(HISTORIES)

lint: | $(UV) ## Check style, types and layers, and build the manual
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports
	NO_MKDOCS_2_WARNING=1 $(RUN) mkdocs build --strict

format: | $(UV) ## Format the code and sort its imports
	$(RUN) ruff check --select I --fix .
	$(RUN) ruff format .

generate: | $(UV) ## Write crds/ and the chart's schema from the models, and config/default from the chart
	$(RUN) python -m pykueue.api.schema
	$(RUN) python config/render.py

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
