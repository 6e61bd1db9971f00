"""Writes folds for choosing settings without touching test images or novel classes.

    python3 scripts/hold_out.py DATA/eurosat/split_zhou_EuroSAT.json DATA/eurosat/2750 FOLDS

FOLDS/N is a data root whose benchmark has only the real one's base classes, rotated by N, and only its training and
validation images. `clipcue run base-to-novel --root FOLDS/N` then holds out the second half of those classes.
"""

import argparse
import json
from pathlib import Path

TRAINING_POOL = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("split", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--folds", type=int, default=5)
    arguments = parser.parse_args()

    split = json.loads(arguments.split.read_text(encoding="utf-8"))
    names = {label: name for _, label, name in split["train"]}
    base = (len(names) + 1) // 2
    present = [(file, label) for file, label, _ in split["train"] + split["val"] if (arguments.images / file).exists()]
    for fold in range(arguments.folds):
        parts: dict[str, list[tuple[str, int, str]]] = {"train": [], "val": [], "test": []}
        for new_label in range(base):
            label = (new_label + fold) % base
            entries = [(file, new_label, names[label]) for file, other in present if other == label]
            cut = min(TRAINING_POOL, len(entries) // 2)
            parts["train"] += entries[:cut]
            parts["test"] += entries[cut:]
        folder = arguments.out / str(fold) / arguments.split.resolve().parent.name
        folder.mkdir(parents=True)
        (folder / arguments.images.name).symlink_to(arguments.images.resolve())
        (folder / arguments.split.name).write_text(json.dumps(parts), encoding="utf-8")


if __name__ == "__main__":
    main()
