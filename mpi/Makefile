# Links and installs the C and Fortran interfaces: make -C mpi install PREFIX=DIR [PROFILE=release].
# Without a Fortran compiler all is installed but the compiled module mpi.mod.
PREFIX ?= /usr/local
PROFILE ?= release
CARGO ?= cargo
FORTRAN ?= $(shell command -v gfortran)

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),../target))/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
STAGE := $(TARGET)/mpi
LIB := $(DESTDIR)$(PREFIX)/lib
INCLUDE := $(DESTDIR)$(PREFIX)/include

# libmpi.so.12 holds all of Limpid. The others only lead to it, so a process has one copy of its state.
LIBRARIES := libmpich.so.12 libmpi_abi.so.1 libmpifort.so.12 libmpichfort.so.12
LINK = $(CC) -O1 -foptimize-sibling-calls -fPIC -shared -s -I$(STAGE) -o $@ -Wl,-soname,$(@F) \
	-Wl,-z,noseparate-code,--disable-new-dtags,-rpath,'$$ORIGIN',--no-as-needed
EMPTY = -nostdlib -x c /dev/null -x none

.PHONY: all derived linked install
all: derived
	$(MAKE) linked

# Cargo says where the build script put what it derived.
derived:
	mkdir -p $(STAGE)
	$(CARGO) build --locked --workspace --profile $(PROFILE) --message-format json-render-diagnostics > $(STAGE)/cargo.json
	cp -pu "$$(sed -n '/limpid-mpi/s/.*"out_dir":"\([^"]*\)".*/\1/p' $(STAGE)/cargo.json)"/* $(STAGE)

linked: $(addprefix $(STAGE)/,$(LIBRARIES) $(if $(FORTRAN),mpi.mod))

$(STAGE)/libmpich.so.12:
	$(LINK) $(EMPTY) $(TARGET)/libmpi.so

$(STAGE)/libmpi_abi.so.1: $(STAGE)/standard_abi.c $(STAGE)/mpi.h
	$(LINK) -nostdlib $< $(TARGET)/libmpi.so

$(STAGE)/libmpifort.so.12: interface/fortran.c $(STAGE)/fortran_entries.c $(STAGE)/mpi.h
	$(LINK) $< $(TARGET)/libmpi.so

$(STAGE)/libmpichfort.so.12: | $(STAGE)/libmpifort.so.12
	$(LINK) $(EMPTY) $|

$(STAGE)/mpi.mod: $(STAGE)/mpi.f90 $(STAGE)/mpif.h
	$(FORTRAN) -fsyntax-only -J$(STAGE) $<
	touch $@

install: all
	install -d "$(LIB)" "$(INCLUDE)/mpi_abi"
	install $(TARGET)/libmpi.so "$(LIB)/libmpi.so.12"
	install $(addprefix $(STAGE)/,$(LIBRARIES)) "$(LIB)"
	cd "$(LIB)" && ln -sf libmpi.so.12 libmpi.so && ln -sf libmpi.so.12 libmpich.so \
		&& ln -sf libmpi_abi.so.1 libmpi_abi.so && ln -sf libmpifort.so.12 libmpifort.so
	install -m 644 $(addprefix $(STAGE)/,mpi.h mpif.h $(if $(FORTRAN),mpi.mod)) "$(INCLUDE)"
	install -m 644 interface/mpi_abi.h "$(INCLUDE)/mpi_abi/mpi.h"
