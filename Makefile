# Every target installs what it needs into .deps/. CONTRIBUTING.md lists them.

TOOLS := $(CURDIR)/.deps/build
PYTHON := .deps/peers/bin/python
export PATH := $(TOOLS)/bin:$(PATH)

# $(call configure,FOLDER,OPTIONS)
configure = "$(TOOLS)/bin/cmake" -S . -B $(1) -G Ninja --log-level=WARNING \
	-DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$(TOOLS)" \
	-DCMAKE_CXX_COMPILER="$(TOOLS)/bin/g++" -DCMAKE_CXX_COMPILER_LAUNCHER="$(TOOLS)/bin/ccache" $(2)
compile = "$(TOOLS)/bin/cmake" --build $(1) --parallel $(JOBS)
run_tests = "$(TOOLS)/bin/ctest" --test-dir $(1) --parallel $(JOBS) --output-on-failure --no-tests=error
# pip's build sets PYTHONPATH for another Python.
tools_python = "$(TOOLS)/bin/python" -E -s
CHECK_OPTIONS := -DRECTIFIER_TESTS=OFF -DRECTIFIER_CUDA=OFF
JOBS ?= $(shell nproc)
PREFIX ?= $(HOME)/.local

.PHONY: all demo install package wheel stage test sanitize fuzz races lint format bench gpu-kit clean build-tools lint-tools peers
.NOTPARALLEL:

all: build-tools
	@$(call configure,build,-DRECTIFIER_TESTS=OFF)
	@$(call compile,build)

demo: all
	@scripts/demo.sh

install: all
	@"$(TOOLS)/bin/cmake" --install build --prefix "$(PREFIX)"

package: wheel
	@$(tools_python) -m scripts.release archive
	@cp build/wheel/*.whl dist && ls -sh dist/rectifier-*

# The same build as pip's, which calls `make stage`.
wheel: build-tools
	+@$(tools_python) -m hatchling build --clean --target wheel --directory build/wheel

stage: all
	@$(tools_python) -m scripts.release stage

test: wheel peers
	@$(call configure,build,-DRECTIFIER_TESTS=ON)
	@$(call compile,build)
	@$(call run_tests,build)
	@# The ranks' tests mostly wait for mpirun, so they run beside the others.
	@$(PYTHON) -m pytest -q tests/cluster > build/ranks.log 2>&1 & \
		$(PYTHON) -m pytest -q --ignore tests/cluster; failed=$$?; \
		wait $$! || failed=1; cat build/ranks.log; exit $$failed

sanitize: build-tools
	@$(call configure,build-sanitize,-DRECTIFIER_SANITIZE=ON)
	@$(call compile,build-sanitize)
	@$(call run_tests,build-sanitize)

# The linters' clang has libFuzzer. It takes the C++ library of the build's GCC.
fuzz: all lint-tools peers
	@$(call configure,build-fuzz,$(CHECK_OPTIONS) -DRECTIFIER_CHECK=fuzz \
		-DCMAKE_CXX_COMPILER="$(CURDIR)/.deps/lint/bin/clang++-22" \
		-DCMAKE_CXX_FLAGS="--gcc-install-dir=$$(dirname "$$(g++ -print-libgcc-file-name)") \
			--sysroot=$$(g++ -print-sysroot) -isystem $(TOOLS)/include" \
		-DCMAKE_EXE_LINKER_FLAGS="-L$(TOOLS)/lib -Xlinker -rpath=$(TOOLS)/lib")
	@$(call compile,build-fuzz) --target fuzz_readers
	$(PYTHON) -m bench.fuzz $(ARGS)

races: build-tools peers
	@$(call configure,build-races,$(CHECK_OPTIONS) -DRECTIFIER_CHECK=races)
	@$(call compile,build-races) --target rectifier
	$(PYTHON) -m bench.faults --program build-races/rectifier races

lint format: build-tools lint-tools
	@$(call configure,build,-DRECTIFIER_TESTS=ON)
	@$(call compile,build) --target onnx_tables
	.deps/lint/bin/python scripts/lint.py $(if $(filter format,$@),--fix) $(FILES)

bench: all peers
	$(PYTHON) -m bench $(ARGS)

gpu-kit: stage
	bench/gpu/make_kit.sh

clean:
	rm -rf build build-sanitize build-fuzz build-races dist

build-tools:
	@scripts/install_environment.sh environment.yml .deps/build

lint-tools:
	@scripts/install_environment.sh environment-lint.yml .deps/lint

peers:
	@scripts/install_environment.sh environment-peers.yml .deps/peers
