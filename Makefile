# Each target installs what it needs: Debian packages, a virtual environment in .venv, and the build.

PYTHON := .venv/bin/python
BUILD := build/release
SANITIZED := build/sanitize/build.ninja build/sanitize-threads/build.ninja
BUILT := PYTHONPATH=$(CURDIR)/$(BUILD)/python
SITE := -c 'import site; print(site.getsitepackages()[0])'
PACKAGES := ca-certificates ccache ninja-build python3-dev python3-venv libbenchmark-dev libcli11-dev \
            libfmt-dev libgtest-dev libhwy-dev libprotozero-dev libre2-dev libutf8proc-dev libxxhash-dev \
            nlohmann-json3-dev

export HF_HUB_DISABLE_TELEMETRY := 1
export OPENVINO_TELEMETRY_OPTOUT := 1
export ORT_DISABLE_TELEMETRY := 1

.PHONY: build demo test test-models test-gpu test-clients test-ray test-random test-sanitizers test-arm soak \
        fuzz bench bench-gpu bench-clients wheel test-wheel lint clean

build: $(BUILD)/build.ninja .venv/cuda.installed  ## The library, the command, the Python package and the tests
	cmake --build --preset release

demo: $(BUILD)/build.ninja  ## Finds the speech in a clip; AUDIO=file.wav takes your own
	@cmake --build --preset release --target _core
	@$(PYTHON) examples/find_speech.py $(if $(AUDIO),"$(AUDIO)")

test: build .venv/test.installed  ## Every test that needs no GPU and no PyTorch
	ctest --preset release
	$(PYTHON) -m pytest -q -m "not exported"

test-models: build .venv/test.installed  ## Larger real models, fetched or exported on first use
	$(PYTHON) -m pytest -q -m exported

test-gpu: .venv/gpu.installed build .venv/test.installed  ## The same tests on a GPU, and some under compute-sanitizer
	$(PYTHON) -m pytest -q --device cuda
	for tool in memcheck racecheck synccheck; do \
	  .venv/lib/*/site-packages/nvidia/cu13/bin/compute-sanitizer --tool $$tool --error-exitcode 1 \
	    $(PYTHON) -m pytest -q --device cuda tests/python/gpu/test_graphs.py tests/python/gpu/test_control.py \
	    tests/python/gpu/test_matrix*.py || exit 1; \
	done

test-clients: build .venv-clients/installed  ## Seven libraries, on Supple and on ONNX Runtime
	$(BUILT) .venv-clients/bin/python -m pytest -q --disable-plugin-autoload tests/python/clients

test-ray: build .venv-ray/installed  ## Ray Data and Ray Serve, where loopback is the whole network
	$(BUILT) .venv-ray/bin/python -m pytest -q tests/python/ray

test-random: build .venv/test.installed  ## 100,000 random graphs
	SUPPLE_RANDOM_GRAPHS=100000 $(PYTHON) -m pytest -q tests/python/random_graphs

test-sanitizers: $(SANITIZED) .venv/test.installed  ## Address, undefined behaviour, threads
	for preset in sanitize sanitize-threads; do \
	  cmake --build --preset $$preset && ctest --preset $$preset && tools/test-sanitized $$preset || exit; done

test-arm: .venv/system.installed  ## The CPU's kernels with NEON, under qemu
	tools/test-arm

soak: build .venv/test.installed  ## 100,000 calls with changing shapes from 8 threads
	SUPPLE_SOAK_CALLS=100000 $(PYTHON) -m pytest -q -s tests/python/test_soak.py

fuzz: build/sanitize/build.ninja .venv/test.installed  ## Each reader of files, for 30 minutes or DURATION seconds
	cmake --build --preset sanitize --target model_fuzzer tensor_fuzzer
	$(PYTHON) -m tests.fuzz $(if $(DURATION),--seconds $(DURATION))

bench: build .venv/bench.installed  ## Beside ONNX Runtime and OpenVINO; ROW=vad picks rows
	$(PYTHON) -m benchmarks $(ROW)

bench-gpu: .venv/gpu.installed build .venv/test.installed  ## Beside PyTorch, on a GPU; ROW=--seeded-weights downloads no model
	$(BUILT) "$$($(PYTHON) -c 'from tools import models; print(models.export_python())')" -m benchmarks.gpu $(ROW)

bench-clients: build .venv-clients/installed  ## Those seven libraries, end to end
	$(BUILT) .venv-clients/bin/python -m benchmarks.clients

wheel: .venv/wheel.installed  ## An sdist and a wheel in dist/
	rm -rf dist build/unrepaired
	$(PYTHON) -m build --no-isolation --outdir build/unrepaired
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair --wheel-dir dist build/unrepaired/*.whl \
	  --exclude 'libcuda.so*' --exclude 'libnvrtc*' --exclude 'libcublas*' --exclude 'libcudnn*'
	mv build/unrepaired/*.tar.gz dist

test-wheel: wheel build .venv/test.installed  ## Installs those two and the git URL, each in a new environment
	tools/install-packages git
	$(PYTHON) -m pytest -q tests/packages

lint: $(BUILD)/build.ninja .venv/cuda.installed .venv/lint.installed .venv/test.installed  ## Format, layering, clang-tidy, ruff, mypy
	tools/install-packages clang-format-14 clang-tidy-22 git
	git ls-files -z '*.c' '*.h' '*.cpp' '*.hpp' '*.cuh' | xargs -0 clang-format-14 --dry-run --Werror
	$(PYTHON) -m tools.check_layers
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	$(PYTHON) -m tools.tidy clang-tidy-22 $(BUILD)

clean:
	rm -rf build dist

.venv/system.installed: Makefile
	tools/install-packages $(PACKAGES)
	test -x $(PYTHON) || python3 -m venv .venv
	touch $@

.venv/bench.installed: tools/requirements/test.txt
.venv/gpu.installed: tools/requirements/cuda.txt
.venv/wheel.installed: $(addprefix tools/requirements/,cuda.txt demo.txt gpu.txt)

.PRECIOUS: .venv/%.installed
.venv/%.installed: tools/requirements/%.txt | .venv/system.installed
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --requirement $<
	$(if $(filter cuda gpu wheel,$*),test ! -f $(BUILD)/build.ninja || cmake --preset release --log-level=WARNING -U 'nvidia_*')
	touch $@

# It takes PyTorch, which is several gigabytes, from the exporter's environment.
.venv-clients/installed: tools/requirements/clients.txt tools/requirements/export.txt | .venv/system.installed
	$(PYTHON) -c 'from tools import models; models.export_python()'
	$(PYTHON) -m venv $(@D)
	.venv-export/bin/python $(SITE) > "$$($(@D)/bin/python $(SITE))/export.pth"
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-warn-conflicts --requirement $<
	touch $@

.venv-ray/installed: tools/requirements/ray.txt | .venv/system.installed
	tools/install-packages iproute2 util-linux
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(SANITIZED): .venv/demo.installed | .venv/system.installed
	tools/install-packages clang-22 libclang-rt-22-dev llvm-22
	cmake --preset $(notdir $(@D)) --log-level=WARNING
	touch $@

# The virtual environment runs the package and the command straight from the build.
$(BUILD)/build.ninja: .venv/demo.installed | .venv/system.installed
	cmake --preset release --log-level=WARNING
	echo "$(CURDIR)/$(BUILD)/python" > "$$($(PYTHON) $(SITE))/supple.pth"
	ln -sf ../../$(BUILD)/cli/supple .venv/bin/supple
	touch $@
