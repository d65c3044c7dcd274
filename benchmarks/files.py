"""File in, file out: `blindspot-pp aggregate` beside pandas with crowd-kit, as whole processes.

python benchmarks/files.py                      # 1e7 labels, and every kind of file at 1e6
python benchmarks/files.py --labels 1e6 --cases csv text-ids
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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
    """Simulated labels, in random order."""
    import numpy as np
    import pandas as pd

    from blindspot_pp.labels.files import write_table

    rng = np.random.default_rng(0)
    item = rng.permutation(n_labels) // LABELS_PER_ITEM
    worker = rng.integers(N_ANNOTATORS, size=n_labels)
    truth = rng.integers(N_CLASSES, size=n_labels)[item]
    knows = rng.random(n_labels) < rng.uniform(0.3, 0.9, N_ANNOTATORS)[worker]
    label = np.where(knows, truth, rng.integers(N_CLASSES, size=n_labels))
    table = pd.DataFrame({"task": item, "worker": worker, "label": label})
    if path.stem == "text":
        table = pd.DataFrame({name: name + table[name].astype(str) for name in table})
    write_table(table, path)


def measure(*command: object) -> tuple[float, float]:
    """A process's seconds from start to exit, and its peak memory in MB."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(messages)
    return time.perf_counter() - start, usage.ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def agreement(ours: Path, theirs: Path) -> float:
    import pandas as pd

    first, second = (pd.read_csv(path, index_col="item")["label"] for path in (ours, theirs))
    return float((first == second.reindex(first.index)).mean())


def compare(case: str, n_labels: int, folder: Path) -> str:
    name, read = CASES[case]
    path, ours, theirs = folder / name, folder / "ours.csv", folder / "theirs.csv"
    # A child's peak memory starts from its parent's, so this process never holds a table.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(write_labels, (path, n_labels))
    command = [sys.executable, "-m", "blindspot_pp", "aggregate", path, "-o", ours]
    command += ["--method", "em", "--max-iter", ITERATIONS, "--tol", 0]
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(dir=folder)
    (first, first_memory), (again, memory) = measure(*command), measure(*command)
    peer, peer_memory = measure(
        sys.executable, "-c", PEER.format(iterations=ITERATIONS, read=read), path, theirs
    )
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        same = pool.apply(agreement, (ours, theirs))
    memory = max(first_memory, memory)
    return (
        f"| {case} | {n_labels:,} | {peer:.1f} s | {first:.1f} s ({peer / first:.1f}x) | "
        f"{again:.1f} s ({peer / again:.1f}x) | {peer_memory:,.0f} MB | "
        f"{memory:,.0f} MB ({memory / peer_memory:.2f}) | {same:.2%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--labels", type=float, help="one size for all cases")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    asked = parser.parse_args()
    runs = [(case, int(asked.labels or 1e6)) for case in asked.cases]
    if asked.labels is None:
        runs += [(case, 10**7) for case in asked.cases if case in ("csv", "text-ids")]
    print(
        "| File | Labels | pandas and crowd-kit | Ours, first run | Ours, compiled "
        "| Their memory | Our memory | Same label |\n|---|---|---|---|---|---|---|---|"
    )
    for case, n_labels in runs:
        with tempfile.TemporaryDirectory() as folder:
            print(compare(case, n_labels, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
