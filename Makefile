PYTHON ?= python3
BIN := .venv/bin
export UV_PYTHON_DOWNLOADS := never
# Without bytecode, each of the many commands that the tests start would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-live test-heavy lint bench knowledge

demo: .venv/.ready
	$(BIN)/accelres lock fixtures/stacks/vllm.in --no-scan --gpu a100 --driver 570.86.15 \
		--python-version 3.12 --python-platform x86_64-manylinux_2_31 -o build/demo/requirements.lock
	$(BIN)/accelres why vllm --lock build/demo/requirements.lock

test: .venv/.ready
	$(BIN)/pytest -n auto

test-live: .venv/.ready
	$(BIN)/pytest -n auto -m live

test-heavy: .venv/.ready
	$(BIN)/pytest -m heavy

lint: .venv/.ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: .venv/.ready
	$(BIN)/python benchmarks/against_uv.py

knowledge: .venv/.ready
	$(BIN)/python scripts/refresh_knowledge.py

.venv/.ready: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
