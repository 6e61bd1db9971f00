"""Times clipcue and a baseline back to back, and prints a Markdown table.

    python3 scripts/compare_speed.py "python3 baseline.py" --clipcue target/release/clipcue

The baseline is called as `COMMAND train|eval METHOD --classes C --batch B`, with any `--device`, `--random-weights`
and `--bf16` added. Its last line of output must be a JSON object with `seconds_per_batch`.
"""

import argparse
import json
import shlex
import subprocess

# The work, the method, the classes and the batch.
CASES = [
    ("train", "ipl", 5, 4),
    ("train", "ipl", 50, 4),
    ("train", "ipl", 200, 4),
    ("train", "mmrl", 50, 4),
    ("train", "maple", 50, 4),
    ("train", "cocoop", 50, 1),
    ("train", "coop", 50, 32),
    ("train", "kgcoop", 50, 128),
    ("train", "msgcoop", 50, 128),
    ("eval", "mmrl", 50, 32),
]


def seconds(command: list[str]) -> float:
    """The seconds a batch that a command reports."""
    try:
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return float(json.loads(output.splitlines()[-1])["seconds_per_batch"])
    except subprocess.CalledProcessError as error:
        raise SystemExit(f"{shlex.join(command)} failed:\n{error.stderr}") from error
    except (OSError, ValueError, LookupError) as error:
        raise SystemExit(f"{shlex.join(command)} gave no seconds_per_batch: {error}") from error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("baseline", help="the baseline's command")
    parser.add_argument("--clipcue", default="clipcue", help="the binary")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32", help="clipcue's; bf16 also passes --bf16 to the baseline")
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--only", nargs="+", metavar="METHOD", help="time only these methods")
    options = parser.parse_args()
    shared = ["--device", options.device] + ["--random-weights"] * options.random_weights

    print("| Work | Classes, batch | Baseline, s | clipcue, s | Times faster |\n|---|---|---:|---:|---:|")
    for work, method, classes, batch in CASES:
        if options.only and method not in options.only:
            continue
        case = [work, method, "--classes", str(classes), "--batch", str(batch), *shared]
        theirs = seconds(shlex.split(options.baseline) + case + ["--bf16"] * (options.precision == "bf16"))
        # A baseline's IPL is the paper's, so both selectors are timed against it.
        for settings in [["--set", "selector=paper"], []] if method == "ipl" else [[]]:
            ours = seconds([options.clipcue, "bench", *case, *settings, "--precision", options.precision, "--json"])
            name = " ".join([work, method, *settings[1:]])
            print(f"| {name} | {classes}, {batch} | {theirs:.3f} | {ours:.3f} | {theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
