"""Rebuild the demo set's sprite sheet from Fashion-MNIST (Debian: apt install dataset-fashion-mnist).

The sheet has one row for each class: its first 20 training images, of which the last 4 serve for validation, and then
its first 20 test images. crates/datasets/src/demo.rs reads it by the same layout.
"""

import argparse
import gzip
import struct
import zlib
from pathlib import Path

CLASSES = 10
SIDE = 28
IMAGES_PER_PART = 20
LABELS_HEADER_BYTES = 8
IMAGES_HEADER_BYTES = 16
SHEET = Path(__file__).resolve().parent.parent / "crates/datasets/demo/fashion-mnist.png"


def first_images(folder: Path, part: str) -> list[list[bytes]]:
    """Return each class's first images in one pair of IDX files."""
    labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())[LABELS_HEADER_BYTES:]
    pixels = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())[IMAGES_HEADER_BYTES:]
    by_class: list[list[bytes]] = [[] for _ in range(CLASSES)]
    for index, label in enumerate(labels):
        if len(by_class[label]) < IMAGES_PER_PART:
            by_class[label].append(pixels[index * SIDE**2 : (index + 1) * SIDE**2])
    return by_class


def grey_png(lines: list[bytes]) -> bytes:
    """Encode lines of 8-bit grey pixels as a PNG file."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", len(lines[0]), len(lines), 8, 0, 0, 0, 0)
    unfiltered = b"".join(b"\0" + line for line in lines)
    body = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(unfiltered, 9)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + body


def main() -> None:
    """Write the sheet."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="holds the four gzipped IDX files (default: %(default)s)",
    )
    folder = parser.parse_args().folder
    try:
        train, test = first_images(folder, "train"), first_images(folder, "t10k")
    except OSError as error:
        parser.error(f"cannot read Fashion-MNIST: {error}")
    lines = [
        b"".join(image[y * SIDE : (y + 1) * SIDE] for image in train[label] + test[label])
        for label in range(CLASSES)
        for y in range(SIDE)
    ]
    SHEET.write_bytes(grey_png(lines))


if __name__ == "__main__":
    main()
