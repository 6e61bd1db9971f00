"""Rewrites the tables in the docs from the records under results/. With --check, fails if any is out of date.

    python3 scripts/refresh_results.py target/debug/clipcue

A table stands between the lines `<!-- clipcue table ARGUMENTS -->` and `<!-- end -->`.
"""

import argparse
import re
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TABLE = re.compile(r"^(<!-- clipcue (table .*?) -->)\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clipcue", type=Path, help="the binary")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()

    def fresh(table: re.Match[str]) -> str:
        command = [str(options.clipcue.resolve()), *shlex.split(table[2]), "--format", "md"]
        return f"{table[1]}\n{subprocess.check_output(command, cwd=ROOT, encoding='utf-8')}\n<!-- end -->"

    for page in sorted((ROOT / "docs").rglob("*.md")):
        old = page.read_text(encoding="utf-8")
        new = TABLE.sub(fresh, old)
        if new != old and options.check:
            raise SystemExit(f"{page} does not match the records. Run scripts/refresh_results.py")
        if new != old:
            page.write_text(new, encoding="utf-8")


if __name__ == "__main__":
    main()
