"""Time and memory at large sizes and in odd shapes, on one machine and on a Dask cluster.

python benchmarks/scaling.py [sizes] [shapes] [cluster]
"""

import argparse
import gc
import pickle
import tempfile
import threading
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from common import elsewhere, print_table, seconds, simulated_labels

from blindspot_pp import EM, aggregate

ITERATIONS = 20
EVERY_ITERATION = EM(max_iter=ITERATIONS, tol=0)
METHODS = {f"`em`, {ITERATIONS} iterations": EVERY_ITERATION, "`auto`": "auto"}


@contextmanager
def watching(read):
    """Yield a list that holds the first reading and, after the block, the highest."""
    readings, done = [read()] * 2, threading.Event()

    def watch():
        while not done.wait(0.005):
            readings[1] = max(readings[1], read())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield readings
    finally:
        done.set()
        watcher.join()


def cost_of_size(n_labels, method):
    aggregate(simulated_labels(10**6), method=method)
    table = simulated_labels(n_labels)
    gc.collect()
    process = psutil.Process()
    with watching(lambda: process.memory_info().rss) as memory:
        time_taken = seconds(lambda: aggregate(table, method=method).labels, 2)
    return time_taken, *memory


def sizes():
    print("Each in a fresh process, from a DataFrame of 24 bytes per label, once compiled.\n")

    def rows():
        for name, method in METHODS.items():
            costs = {n: elsewhere(cost_of_size, n, method) for n in (10**7, 10**8)}
            for n, (taken, before, peak) in costs.items():
                yield [name, f"{n:,}", f"{taken:.1f}", f"{taken / costs[10**7][0]:.1f}",
                       f"{(peak - before) / n:.0f}", f"{peak / 1e9:.1f}"]  # fmt: skip

    header = ["Method", "Labels", "Seconds", "Times 1e7", "Peak bytes per label above the input"]
    print_table([*header, "Peak GB, input included"], rows())


def odd_shapes():
    import polars as pl

    usual = simulated_labels(10**6)
    yield "the usual: 5 classes, 1,000 annotators", usual
    yield "the same in Polars", pl.from_pandas(usual)
    yield "ids of 100 characters", usual.assign(task=usual["task"].astype(str).str.zfill(100))
    yield "half of the labels on one item", usual.assign(task=usual["task"].clip(upper=10**5))
    yield "100 labels per item", simulated_labels(10**6, per_item=100)
    yield "5 annotators", simulated_labels(10**6, 5, 5)
    yield "pooled", usual[["task", "label"]]
    yield "100,000 annotators", simulated_labels(10**6, 5, 10**5)
    yield "100,000 annotators, 20 classes", simulated_labels(10**6, 20, 10**5)
    yield "200 classes, 100 annotators", simulated_labels(10**6, 200, 100)


def shapes():
    print("Seconds for a million labels, once compiled.\n")

    def row(name, table):
        fits = (lambda m=method: aggregate(table, method=m).labels for method in METHODS.values())
        return [name, *(f"{seconds(fit, 2):.2f}" for fit in fits)]

    print_table(["Shape", *METHODS], (row(*shape) for shape in odd_shapes()))


def cluster():
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    n_files, per_file, n_workers, limit = 60, 2 * 10**6, 2, 1_000_000_000
    n_labels, sweeps = n_files * per_file, []

    class Timed(EM):
        def iterate(self, maximise, *rest):
            def timed(totals):
                parameters = maximise(totals)
                sweeps.append((time.perf_counter(), len(pickle.dumps((totals, parameters)))))
                return parameters

            return super().iterate(timed, *rest)

    with tempfile.TemporaryDirectory() as folder:
        labels = Path(folder) / "labels"
        labels.mkdir()
        for part in range(n_files):
            table = simulated_labels(per_file, seed=part)
            table["task"] += part * per_file
            table.to_parquet(labels / f"{part}.parquet")
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
        with (
            LocalCluster(
                n_workers=n_workers,
                threads_per_worker=1,
                memory_limit=limit,
                local_directory=folder,
                **options,
            ) as workers,
            Client(workers) as client,
        ):
            pids = set(client.run(lambda: psutil.Process().pid).values())
            start = time.perf_counter()
            result = aggregate(dd.read_parquet(labels), method=Timed(ITERATIONS, tol=0))
            result.to_parquet(Path(folder) / "answers")
            whole = time.perf_counter() - start
            restarted = len(set(client.run(lambda: psutil.Process().pid).values()) - pids)
        n_answers = len(pd.read_parquet(Path(folder) / "answers", columns=["tie"]))

    per_sweep = np.median(np.diff([at for at, _ in sweeps]))
    once = whole - ITERATIONS * per_sweep
    core_ns = 1e9 * n_workers / n_labels
    print(
        f"{n_labels:,} labels ({24 * n_labels / 1e9:.1f} GB as a DataFrame) in {n_files} "
        f"partitions, from Parquet to Parquet, on {n_workers} worker processes of one thread and "
        f"{limit / 1e9:.0f} GB each. It wrote {n_answers:,} answers, and {restarted} workers "
        "restarted.\n"
    )
    print_table(
        ["Step", "Seconds", "Core nanoseconds per label", "Bytes per partition"],
        [
            ["reading, shuffling and writing", f"{once:.0f}", f"{once * core_ns:.0f}", ""],
            [
                "one iteration",
                f"{per_sweep:.2f}",
                f"{per_sweep * core_ns:.0f}",
                f"{sweeps[-1][1]:,}",
            ],
        ],
    )


def main() -> None:
    parts = {part.__name__: part for part in (sizes, shapes, cluster)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
