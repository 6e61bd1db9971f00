#!/bin/sh
# Copies a built clipcue to PREFIX/bin, and the libtorch that it needs to PREFIX/lib/clipcue. For Linux.
#
#     sh scripts/bundle.sh target/release/clipcue PREFIX
set -eu
binary=$1 prefix=$2

libraries() { ldd "$1" | sed -n 's/.* => \(.*\) (0x[0-9a-f]*)$/\1/p'; }
torch=$(libraries "$binary" | sed -n 's|/lib/libtorch_cpu.so$||p')
[ -d "$torch" ] || { echo "error: $binary does not find its libtorch. Run make build" >&2; exit 1; }

mkdir -p "$prefix/bin" "$prefix/lib"
staging=$(mktemp -d "$prefix/lib/clipcue.partial.XXXXXX")
trap 'rm -rf "$staging"' EXIT
trap 'exit 1' HUP INT TERM
chmod 755 "$staging"

# What came with libtorch is copied; the C library and the rest of the system are not.
libraries "$binary" | while read -r library; do
    case $library in "$torch"/*) cp -L "$library" "$staging/" ;; esac
done
# The CUDA libraries are loaded at run time, so ldd does not see them.
if [ -d "$torch/../nvidia/cudnn" ]; then
    find "$torch/lib" "$torch/../nvidia" -name '*.so*' ! -name '*python*' -exec cp -L {} "$staging/" \;
fi
mkdir "$staging/licenses"
cp "$(dirname "$0")/../LICENSE" "$staging/licenses/clipcue"
for package in "$torch"/../*.dist-info; do
    [ -d "$package" ] || continue
    find "$package" -type f \( -iname 'licen*' -o -iname 'notice*' \) -exec cat {} + \
        >"$staging/licenses/$(basename "$package" .dist-info)"
done
cp "$binary" "$staging/clipcue"

rm -rf "$prefix/lib/clipcue"
mv "$staging" "$prefix/lib/clipcue"
mv -f "$prefix/lib/clipcue/clipcue" "$prefix/bin/clipcue"
