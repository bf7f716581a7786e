# Each target installs what it needs: Debian packages, a virtual environment in .venv, and the build.

PYTHON := .venv/bin/python
BUILD := build/release
PACKAGES := ca-certificates ccache cmake g++ ninja-build python3-dev python3-venv libbenchmark-dev libcli11-dev \
            libfmt-dev libgtest-dev libhwy-dev libprotozero-dev libre2-dev libutf8proc-dev libxxhash-dev \
            nlohmann-json3-dev

export HF_HUB_DISABLE_TELEMETRY := 1
export OPENVINO_TELEMETRY_OPTOUT := 1
export ORT_DISABLE_TELEMETRY := 1

.PHONY: build demo test test-models bench lint clean

build: $(BUILD)/build.ninja  ## The library, the command, the Python package and the tests
	cmake --build --preset release

demo: $(BUILD)/build.ninja  ## Finds the speech in a clip; AUDIO=file.wav takes your own
	@cmake --build --preset release --target _core
	@$(PYTHON) examples/find_speech.py $(if $(AUDIO),"$(AUDIO)")

test: build .venv/test.installed  ## Every test that needs no PyTorch
	ctest --preset release
	$(PYTHON) -m pytest -q -m "not exported"

test-models: build .venv/test.installed  ## BERT, ResNet and GPT-2, exported on first use
	$(PYTHON) -m pytest -q -m exported

bench: build .venv/bench.installed  ## Beside ONNX Runtime and OpenVINO; ROW=vad picks rows
	$(PYTHON) -m benchmarks $(ROW)

lint: $(BUILD)/build.ninja .venv/lint.installed .venv/test.installed  ## Format, layering, clang-tidy, ruff, mypy
	tools/install-packages clang-format-14 clang-tidy-22 git
	git ls-files -z '*.c' '*.h' '*.cpp' '*.hpp' | xargs -0 clang-format-14 --dry-run --Werror
	$(PYTHON) -m tools.check_layers
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	$(PYTHON) -m tools.tidy clang-tidy-22 $(BUILD)

clean:
	rm -rf build

.venv/system.installed: Makefile
	tools/install-packages $(PACKAGES)
	test -x $(PYTHON) || python3 -m venv .venv
	touch $@

.PRECIOUS: .venv/%.installed
.venv/%.installed: tools/requirements/%.txt | .venv/system.installed
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

# The virtual environment runs the package and the command straight from the build.
$(BUILD)/build.ninja: .venv/demo.installed | .venv/system.installed
	cmake --preset release --log-level=WARNING
	echo "$(CURDIR)/$(BUILD)/python" > "$$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/supple.pth"
	ln -sf ../../$(BUILD)/cli/supple .venv/bin/supple
	touch $@
