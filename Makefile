PREFIX ?= /usr/local
PROFILE ?= release
CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
BUILT := $(TARGET)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
VENV := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/limpid/venv
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
COMMANDS := mpiexec mpirun mpicc mpicxx mpic++ mpifort mpif90 mpif77 mpicc_abi mpicxx_abi
LIBRARIES := libmpi.so.12 libmpich.so.12 libmpifort.so.12 libmpichfort.so.12 libmpi_abi.so.1

# The shell leaves the tilde in `make PREFIX=~/x` alone.
absolute = $(shell realpath -ms "$(patsubst ~/%,$(HOME)/%,$(1))")
prefix := $(call absolute,$(PREFIX))
stage := $(if $(DESTDIR),$(call absolute,$(DESTDIR)))
to := $(stage)$(prefix)
# The tests make network namespaces and start Slurm.
as_root := $(if $(filter 0,$(shell id -u)),,sudo -E env "PATH=$(PATH)" "HOME=$(HOME)")
pytest := $(as_root) env LIMPID_TEST_PREFIX="$(TARGET)/test-prefix" "$(VENV)/bin/pytest"
bench := $(as_root) "$(VENV)/bin/python" benchmarks

.PHONY: build install wheel docs demo setup test-prefix test test-long lint bench

build:
	$(MAKE) -C mpi CARGO_TARGET_DIR="$(TARGET)" PROFILE=$(PROFILE)

install:
	$(MAKE) -C mpi install CARGO_TARGET_DIR="$(TARGET)" DESTDIR="$(stage)" PREFIX="$(prefix)" PROFILE=$(PROFILE)
	install -D "$(BUILT)/limpid" "$(to)/bin/limpid"
	cd "$(to)" && mkdir -p lib/limpid lib/pkgconfig share/bash-completion/completions
	cd "$(to)/bin" && for name in $(COMMANDS); do ln -sf limpid $$name; done
	cd "$(to)/lib/limpid" && ln -sf $(addprefix ../,$(LIBRARIES)) .
	pc() { sed "s/@VERSION@/$(VERSION)/; s/@LIBS@/$$2/" packaging/limpid.pc.in >"$(to)/lib/pkgconfig/$$1.pc"; }; \
	pc limpid -lmpi && pc mpi -lmpi && pc mpi-c -lmpi && pc mpi-cxx -lmpi && pc mpi-fort "-lmpifort -lmpi"
	"$(BUILT)/limpid" completions bash >"$(to)/share/bash-completion/completions/limpid"

wheel:
	python3 -m pip wheel --no-deps --wheel-dir dist .

demo:
	$(CARGO) run --locked --profile quick --bin limpid -- demo

docs: build
	sed -i '/^| Name |/,$$d' docs/parameters.md
	"$(BUILT)/limpid" info --markdown >>docs/parameters.md
	sed -i '/^| Area |/,$$d' docs/mpi.md
	cat "$(BUILT)/mpi/functions.md" >>docs/mpi.md
	UPDATE_DOCS=1 $(CARGO) test --locked --workspace --test reference

setup:
	.ci/setup

test-prefix: setup
	$(MAKE) install PROFILE=quick PREFIX="$(TARGET)/test-prefix" DESTDIR=

test: test-prefix
	$(CARGO) test --locked --workspace
	$(pytest)

test-long: test-prefix
	$(pytest) -m long
	fuzz/run

bench: setup
	benchmarks/peers
	$(MAKE) install PREFIX="$(TARGET)/bench-prefix" DESTDIR=
	$(CARGO) build --locked --release --example speed
	$(bench)/compare.py "$(TARGET)/bench-prefix" benchmarks/cases.txt
	$(bench)/compare.py "$(TARGET)/bench-prefix" benchmarks/interfaces.txt --rounds 1
	$(bench)/compare.py "$(TARGET)/bench-prefix" benchmarks/interfaces.txt --rounds 5 --only lammps
	$(bench)/recording_cost.py "$(TARGET)/bench-prefix"
	for suite in MPI1 NBC RMA; do $(bench)/sweep.py "$(TARGET)/bench-prefix" --suite $$suite $(SWEEP) || exit; done

lint: setup
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	cp Cargo.lock fuzz/ && cd fuzz && $(CARGO) fmt --check && \
		RUSTFLAGS="--cfg fuzzing" $(CARGO) clippy --target-dir "$(TARGET)/fuzz" --examples -- -D warnings
	"$(VENV)/bin/ruff" check
	"$(VENV)/bin/ruff" format --check
	"$(VENV)/bin/mypy"
