#!/bin/sh
# Installs libtorch once into the user's cache, and points the checkout's .libtorch at it.
# PyTorch's wheel is the smallest official build that pip, and any mirror of it, can fetch.
set -eu
cd "$(dirname "$0")/.."

version=2.11.0 # tch 0.24 builds against this version only.

if [ -n "${LIBTORCH:-}" ]; then
    [ -d "$LIBTORCH/lib" ] && exit 0
    echo "error: LIBTORCH is $LIBTORCH, which has no lib folder. Point it at libtorch $version, or unset it." >&2
    exit 1
fi

if [ -z "${CUDA:-}" ]; then
    if nvidia-smi -L >/dev/null 2>&1; then CUDA=1; else CUDA=0; fi
fi
if [ "$CUDA" != 0 ]; then
    flavour=cuda size='5 GB'
    set -- "torch==$version"
else
    flavour=cpu size='1.2 GB'
    set -- --no-deps "torch==$version"
    # On Linux the CPU library links these two, though it never uses a GPU.
    [ "$(uname)" != Linux ] || set -- "$@" nvidia-cuda-runtime==13.0.96 nvidia-cuda-cupti==13.0.85
fi

cache=${CLIPCUE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/clipcue}
mkdir -p "$cache"
target=$(cd "$cache" && pwd)/libtorch-$version-$flavour

if [ ! -d "$target/torch/lib" ]; then
    echo "Fetching libtorch $version ($flavour, $size on disk) into $target" >&2
    staging=$(mktemp -d "$target.partial.XXXXXX")
    trap 'rm -rf "$staging"' EXIT
    trap 'exit 1' HUP INT TERM
    # pip unpacks into TMPDIR first, which is often too small.
    if ! TMPDIR=$staging python3 -m pip install --quiet --no-compile --no-cache-dir --target "$staging/new" "$@"; then
        cat >&2 <<END
error: pip could not fetch libtorch, and nothing was installed. It needs Python 3.10 or later with pip, a connection
to PyPI, and $size of free space in $cache. Fix that and run make again, or set LIBTORCH to a folder that holds
libtorch $version.
END
        exit 1
    fi
    # Another make may have finished first.
    [ -d "$target/torch/lib" ] || { rm -rf "$target" && mv "$staging/new" "$target"; }
fi

[ "$(readlink .libtorch || true)" = "$target/torch" ] || ln -sfn "$target/torch" .libtorch
