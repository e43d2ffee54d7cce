PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
ACCEPT := $(BIN)/python -W ignore ../shared/acceptance/accept.py
# Paddle 2.6, whose rule-based tuner still reads a cluster, cannot share an environment with Paddle 3.
PADDLE2 := $(VENV)-paddle2
# Galvatron, aiconfigurator, Megatron and Colossal-AI ask for gigabytes that their planners never import.
PLANNERS := $(VENV)-planners

.PHONY: demo test test-all lint accept hardware-check schemas benchmarks clean

demo: $(VENV)/.base
	@echo "== This machine"
	-@$(BIN)/gputopo show
	@echo; echo "== The example cluster, merged from examples/cluster/"
	@mkdir -p build
	@$(BIN)/gputopo merge examples/cluster/*.xml --out build/cluster.json
	@$(BIN)/gputopo show build/cluster.json

test: $(VENV)/.dev
	$(BIN)/pytest -m "not full" $(ARGS)

# Also needs the programs that .ci/run installs, and fails where one is missing.
test-all: $(VENV)/.full $(PADDLE2)/.ready $(PLANNERS)/.ready
	PADDLE2_PYTHON=$(abspath $(PADDLE2))/bin/python PLANNERS_PYTHON=$(abspath $(PLANNERS))/bin/python $(BIN)/pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

accept: $(VENV)/.base
	$(BIN)/python ../shared/acceptance/released.py
	$(ACCEPT) corpus
	$(ACCEPT) corpus --data ../shared/field
	for check in limits matmul tiles collectives ranges; do $(ACCEPT) $$check || exit 1; done
	$(ACCEPT) collectives --data ../shared/measured/more/collectives.csv --limit 14 48 21 64 --overall
	$(ACCEPT) matmul --data ../shared/measured/more/matmul.csv --limit 11 36 --overall

# For whoever has a GPU. It installs torch's build for NVIDIA, unless the environment has a torch already.
hardware-check: $(VENV)/.base
	$(BIN)/python -c 'import torch' 2>/dev/null || $(PIP) torch
	$(BIN)/python -m benchmarks.hardware_check build/hardware-check

# The labs build networks of namespaces, for which they need root, iproute2 and a quiet machine.
benchmarks: $(VENV)/.full
	$(PIP) scipy matplotlib greenlet
	for name in startup launch gathering scale worst_cases exports fleet planning fit_matmul fit_collectives paddle_errors measuring; do $(BIN)/python -m benchmarks.$$name || exit 1; done
	for name in flat slow-host two-leaves killed-rank; do $(BIN)/python ../shared/acceptance/lab.py $$name || exit 1; done

schemas: $(VENV)/.base
	$(BIN)/gputopo schema >schemas/gputopo-2.json

clean:
	rm -rf $(VENV) $(PADDLE2) $(PLANNERS) build dist *.egg-info

$(VENV)/.base: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(PIP) -e .
	@touch $@

$(VENV)/.dev: $(VENV)/.base
	$(PIP) -e '.[dev]'
	@touch $@

$(VENV)/.full: $(VENV)/.dev
	$(PIP) torch==2.13.0 triton mpi4py playwright
	$(PIP) --no-compile ray deepspeed
	@touch $@

$(PADDLE2)/.ready: setup.cfg
	$(PYTHON) -m venv $(PADDLE2)
	$(PADDLE2)/bin/python -m pip install --quiet --disable-pip-version-check -e . paddlepaddle==2.6.2 'numpy<2' setuptools
	@touch $@

# It sees the main environment's packages, torch among them, behind its own.
$(PLANNERS)/.ready: tests/export/planners/requirements.txt | $(VENV)/.full
	$(PYTHON) -m venv --clear $(PLANNERS)
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		>"$$($(PLANNERS)/bin/python -c 'import site; print(site.getsitepackages()[0])')/main.pth"
	$(PLANNERS)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile -r $<
	@touch $@
