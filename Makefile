PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
OPENCV := .venv/opencv
EXAMPLE := apply examples/block.onnxtxt

.PHONY: example test test-lowest test-opencv lint docs schemas

example: .venv/product
	$(BIN)/rewrite $(EXAMPLE) -o .venv/block.onnx

test: .venv/tools
	$(BIN)/pytest -q -n auto --dist worksteal

# An example that ONNX Runtime cannot run passes with a note, so the last line fails on such notes.
# Exempt are the rules in missing_kernels.rules, which match what it cannot run, the examples' made-up plugins, and
# lower_unique, whose example is run at an opset where Unique is newer than that runtime.
test-lowest: $(LOWEST)/product
	$(LOWEST)/bin/rewrite $(EXAMPLE) -o $(LOWEST)/block.onnx
	$(LOWEST)/bin/rewrite test --variations 0 examples/*.rules > $(LOWEST)/examples.log
	$(LOWEST)/bin/rewrite test --variations 0 optimize decompose lower >> $(LOWEST)/examples.log
	cat $(LOWEST)/examples.log
	! grep -v -e missing_kernels.rules -e com.acme -e lower_unique $(LOWEST)/examples.log | grep 'not checked.*ONNX Runtime'

test-opencv: .venv/tools $(OPENCV)/ready
	OPENCV_PYTHON=$(OPENCV)/bin/python $(BIN)/pytest -q tests/probing/in_opencv.py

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

# Every direct dependency at the lowest version that pyproject.toml allows.
$(LOWEST)/product: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install -q uv
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --resolution lowest-direct -e '.[lsp]'
	touch $@

# The version that the target opencv4 describes, apart from our own numpy.
$(OPENCV)/ready:
	$(PYTHON) -m venv --clear $(OPENCV)
	$(OPENCV)/bin/pip install -q opencv-python-headless==4.11.0.86
	touch $@
