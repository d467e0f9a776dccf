PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test lint docs schemas

example: .venv/product
	$(BIN)/rewrite apply examples/block.onnxtxt -o .venv/block.onnx

test: .venv/tools
	$(BIN)/pytest -q

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# After changing a pack or a built-in function.
docs: .venv/product
	$(BIN)/python -m rewrite.authoring.manual docs

# After changing a .proto file.
schemas: .venv/tools
	for proto in rewrite/frontends/*/*.proto; do \
		$(BIN)/python -m grpc_tools.protoc -I "$$(dirname $$proto)" -o "$${proto%.proto}.binpb" "$$proto" || exit; \
	done

.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	$(BIN)/python -m compileall -q rewrite
	touch $@

.venv/tools: .venv/product
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
