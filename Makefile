.PHONY: run test test-browser test-slurm build install dist setup

TARGET = $(or $(CARGO_TARGET_DIR),target)
BINARY = $(TARGET)/release/clipcue

run: setup
	cargo run --locked --example base_to_novel

test: setup
	cargo test --locked

# Needs chromium on the PATH.
test-browser: setup
	cargo test --locked --test browser

# Needs Slurm's programs, and starts a cluster of its own.
test-slurm: setup
	sh scripts/with_slurm.sh cargo test --locked --test cli -- --ignored slurm

build: setup
	cargo build --locked --release --bin clipcue

PREFIX ?= $(HOME)/.local
install: build
	sh scripts/bundle.sh '$(BINARY)' '$(if $(filter ~/%,$(firstword $(PREFIX))),$(HOME)$(PREFIX:~%=%),$(PREFIX))'

dist: build
	rm -rf '$(TARGET)/dist'
	sh scripts/bundle.sh '$(BINARY)' '$(TARGET)/dist/clipcue'
	tar -C '$(TARGET)/dist' -czf '$(TARGET)/dist/clipcue-linux-$(shell uname -m).tar.gz' clipcue

# CUDA=1 or CUDA=0 overrides the choice, which otherwise follows the presence of an NVIDIA driver.
setup:
	@CUDA='$(CUDA)' sh scripts/fetch_libtorch.sh
