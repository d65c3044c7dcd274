"""File in, file out: `blindspot-pp aggregate` beside pandas with crowd-kit, as whole processes.

python benchmarks/files.py                  # a CSV file of 1e7 labels
python benchmarks/files.py --labels 1e5 1e6 --cases text-ids parquet jsonl
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import pandas as pd
from common import elsewhere, measure_process, print_table, simulated_labels

ITERATIONS, N_CLASSES, N_ANNOTATORS, LABELS_PER_ITEM = 20, 5, 1_000, 5

# Case -> the file's name, and how pandas reads it
CASES = {
    "csv": ("labels.csv", "pd.read_csv(path)"),
    "text-ids": ("text.csv", "pd.read_csv(path)"),
    "gzip": ("labels.csv.gz", "pd.read_csv(path)"),
    "parquet": ("labels.parquet", "pd.read_parquet(path)"),
    "jsonl": ("labels.jsonl", "pd.read_json(path, lines=True)"),
}

PEER = """
import sys
import pandas as pd
from crowdkit.aggregation import DawidSkene

path, out = sys.argv[1:]
model = DawidSkene(n_iter={iterations}, tol=-float("inf")).fit({read})
answers = {{"label": model.labels_, "confidence": model.probas_.max(axis=1)}}
pd.DataFrame(answers).rename_axis("item").to_csv(out)
"""


def write_labels(path: Path, n_labels: int) -> None:
    from blindspot_pp.labels.files import write_table

    write_table(simulated_labels(n_labels, text_ids=path.stem == "text"), path)


def agreement(ours: Path, theirs: Path) -> float:
    first, second = (pd.read_csv(path, index_col="item")["label"] for path in (ours, theirs))
    return float((first == second.reindex(first.index)).mean())


def compare(case: str, n_labels: int, folder: Path) -> Iterator[list[str]]:
    name, read = CASES[case]
    path, ours, theirs = folder / name, folder / "ours.csv", folder / "theirs.csv"
    elsewhere(write_labels, path, n_labels)
    command = [sys.executable, "-m", "blindspot_pp", "aggregate", path, "-o", ours]
    command += ["--method", "em", "--max-iter", ITERATIONS, "--tol", 0]
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder / "kernels")
    script = PEER.format(iterations=ITERATIONS, read=read)
    peer = measure_process(sys.executable, "-c", script, path, theirs)
    costs = {
        "pandas and crowd-kit": peer,
        "ours, first run": measure_process(*command),
        "ours, later runs": measure_process(*command),
    }
    same = elsewhere(agreement, ours, theirs)
    for program, cost in costs.items():
        yield [
            case,
            f"{n_labels:,}",
            program,
            f"{cost.seconds:.1f}",
            f"{cost.cpu_seconds:.1f}",
            f"{peer.seconds / cost.seconds:.1f}x",
            f"{cost.megabytes:,.0f}",
            f"{cost.megabytes / peer.megabytes:.2f}",
            f"{1 if cost is peer else same:.2%}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--labels", nargs="+", type=float, default=[1e7])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["csv"])
    asked = parser.parse_args()
    print(
        "Whole processes, imports included, from a file of simulated labels in random order "
        f"({N_CLASSES} classes, {N_ANNOTATORS:,} annotators, {LABELS_PER_ITEM} labels per item) to "
        f"a CSV file of answers, with {ITERATIONS} EM iterations each. Our first run compiles its "
        "kernels, and later runs find them on disk.\n"
    )

    def rows() -> Iterator[list[str]]:
        for case, n_labels in product(asked.cases, asked.labels):
            with tempfile.TemporaryDirectory() as folder:
                yield from compare(case, int(n_labels), Path(folder))

    times, memory = ["Seconds", "CPU seconds", "Speed-up"], ["Peak MB", "Memory ratio"]
    print_table(["File", "Labels", "Program", *times, *memory, "Same label"], rows())


if __name__ == "__main__":
    main()
