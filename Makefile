.PHONY: run test test-browser build setup

run: setup
	cargo run --locked --example base_to_novel

test: setup
	cargo test --locked

# Needs chromium on the PATH.
test-browser: setup
	cargo test --locked --test browser

build: setup
	cargo build --locked --release --bin clipcue

# CUDA=1 or CUDA=0 overrides the choice, which otherwise follows the presence of an NVIDIA driver.
setup:
	@CUDA='$(CUDA)' sh scripts/fetch_libtorch.sh
