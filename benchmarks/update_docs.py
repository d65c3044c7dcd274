"""Runs the benchmarks, and writes what they print into the docs.

python benchmarks/update_docs.py [SCRIPT ...]

A page asks for a benchmark with `<!-- benchmark: SCRIPT ARGUMENTS -->`, and its output goes between
that line and the next `<!-- end -->`. Set BLINDSPOT_DATA first, and leave the machine alone.
"""

import re
import subprocess
import sys
from pathlib import Path

from blindspot_pp.storage import atomic_write

ROOT = Path(__file__).parents[1]
REGION = re.compile(r"(<!-- benchmark: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def refresh(page: Path, command: str) -> None:
    print(f"{page.name}: {command}", file=sys.stderr)
    script, *arguments = command.split()
    call = [sys.executable, ROOT / "benchmarks" / script, *arguments]
    output = subprocess.run(call, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def filled(region: re.Match[str]) -> str:
        return f"{region[1]}\n{output}\n\n{region[3]}" if region[2] == command else region[0]

    with atomic_write(page) as scratch:
        scratch.write_text(REGION.sub(filled, page.read_text("utf-8")), "utf-8")


def main() -> None:
    wanted = tuple(sys.argv[1:]) or ""
    for page in sorted(ROOT.glob("docs/*.md")):
        for _, command, _ in REGION.findall(page.read_text("utf-8")):
            if command.startswith(wanted):
                refresh(page, command)


if __name__ == "__main__":
    main()
