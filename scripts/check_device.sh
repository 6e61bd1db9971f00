#!/bin/sh
# Checks every trained method on a device against the CPU, and then times it. Random weights, so it needs no network.
#
#     sh scripts/check_device.sh target/release/clipcue [DEVICE [BACKBONE]]
set -u
clipcue=$1 device=${2:-cuda} backbone=${3:-vit-b16}
failures=0

bench() {
    "$clipcue" bench "$@" --device "$device" --backbone "$backbone" --random-weights || failures=$((failures + 1))
}

# Each method with its own batch size.
for case in ipl:4 mmrl:4 maple:4 promptsrc:4 doprompt-mmrl:4 doprompt-maple:4 cocoop:1 coop:32 kgcoop:128 msgcoop:128; do
    method=${case%:*}
    for precision in ${PRECISIONS:-fp32 fp16 bf16}; do
        bench parity "$method" --classes 10 --batch 2 --precision "$precision"
    done
    bench train "$method" --classes 50 --batch "${case#*:}" --steps "${STEPS:-20}"
done
bench eval ipl --classes 50 --batch 32 --steps "${STEPS:-20}"

[ "$failures" = 0 ] || { echo "error: $failures checks failed" >&2; exit 1; }
