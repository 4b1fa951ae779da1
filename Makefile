BIN := .venv/bin
INSTALLED := .venv/installed
# uv finds or downloads the Python that .python-version names, whatever `python3` is.
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test quick lint install pins reference

demo: $(INSTALLED)
	$(BIN)/archivesift demo --workspace demo-workspace

test: $(INSTALLED)
	$(PYTEST)

quick: $(INSTALLED)
	$(PYTEST) -m 'not slow and not realdata'

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt .python-version | $(UV)
	$(BIN)/python -V 2>/dev/null | grep -qF " $$(cat .python-version)." || $(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --editable '.[dask,s3,dev]'
	touch $@

.tools/uv/bin/uv:
	python3 -m venv .tools/uv
	.tools/uv/bin/pip install --quiet --constraint constraints.txt uv

# Pins the latest releases that resolve together, as names and versions only.
pins: | $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --upgrade --no-annotate --no-header \
		--python-version "$$(cat .python-version)" --output-file constraints.txt

reference: $(INSTALLED)
	$(BIN)/python -m tests.compatibility.surface
