PYTHON ?= python3
BIN := .venv/bin
STUBS := services
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

# Without bytecode, each of the many processes that the tests start would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo console test test-integration lint stubs

install: .venv/installed .venv/installed-models

demo: .venv/installed
	$(BIN)/hilum demo --out hilum-demo

console: .venv/installed
	$(BIN)/hilum demo --console --out hilum-demo

test: .venv/installed-dev
	$(PYTEST) -m "not integration"

test-integration: .venv/installed-dev
	$(PYTEST) -m integration

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs:
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m grpc_tools.protoc --proto_path=protos protos/hilum/v1/*.proto \
		--python_out=$(STUBS) --grpc_python_out=$(STUBS) --mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet:$(STUBS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	$(BIN)/python -m compileall -q services
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[$*]' --no-compile
	touch $@
