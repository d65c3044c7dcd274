"""Times a result's tools beside their nearest peers, and sizes the report, on simulated labels.

Each time is the best of a few runs, after a first run that compiles. The peers need crowd-kit.
"""

import pickle
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from crowdkit.aggregation import BinaryRelevance, DawidSkene, MajorityVote
from crowdkit.metrics.data import alpha_krippendorff
from crowdkit.metrics.workers import accuracy_on_aggregates

from blindspot_pp import Labels, aggregate, krippendorff_alpha, load
from blindspot_pp.report import html_report

N_CLASSES, PER_ITEM = 5, 5


def simulate(n_items: int, n_annotators: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(n_items), PER_ITEM)
    worker = rng.integers(n_annotators, size=(n_items, 1)) + rng.integers(
        1, n_annotators // PER_ITEM, size=(n_items, PER_ITEM)
    ).cumsum(axis=1)
    worker = worker.ravel() % n_annotators
    knows = rng.random(len(task)) < rng.uniform(0.3, 0.9, n_annotators)[worker]
    truth, guess = rng.integers(N_CLASSES, size=n_items), rng.integers(N_CLASSES, size=len(task))
    return pd.DataFrame(
        {"task": task, "worker": worker, "label": np.where(knows, truth[task], guess)}
    )


def seconds(work: Callable[[], object], runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        if times[-1] > 3:
            break
    return min(times)


def against_peers() -> None:
    frame = simulate(10_000, 200)
    result = aggregate(frame)
    answers = result.labels.rename_axis("task")
    skills = result.annotators["accuracy"].rename_axis("worker")
    tags = frame.assign(label=[[label, (label + 1) % N_CLASSES] for label in frame["label"]])
    jobs = {  # `replace` gives a result that has cached nothing
        "`krippendorff_alpha`": (
            lambda: krippendorff_alpha(frame),
            "`alpha_krippendorff`",
            lambda: alpha_krippendorff(frame),
        ),
        "`annotators`": (
            lambda: replace(result).annotators,
            "`accuracy_on_aggregates`",
            lambda: accuracy_on_aggregates(frame, None, answers, by="worker"),
        ),
        "`predict`": (
            lambda: result.predict(frame).labels,
            "`MajorityVote` with skills",
            lambda: MajorityVote().fit_predict(frame, skills),
        ),
        "Several choices": (
            lambda: aggregate(Labels.from_long(tags, multi=True)).labels,
            "`BinaryRelevance(DawidSkene())`",
            lambda: BinaryRelevance(DawidSkene()).fit_predict(tags),
        ),
    }
    print(
        f"| {len(frame):,} labels | Seconds | crowd-kit | Seconds | Ratio |\n|---|---|---|---|---|"
    )
    for name, (ours, peer_name, peer) in jobs.items():
        ours()
        mine, theirs = seconds(ours), seconds(peer)
        print(f"| {name} | {mine:.4f} | {peer_name} | {theirs:.3f} | {theirs / mine:.1f}x |")


def at_size(n_items: int, n_annotators: int, path: Path) -> dict[str, str]:
    frame = simulate(n_items, n_annotators)
    cut = len(frame) * 99 // 100
    earlier, result = aggregate(frame[:cut]), aggregate(frame)
    jobs = {
        "`aggregate`": lambda: aggregate(frame).labels,
        "`update` with the last 1%": lambda: earlier.update(frame[cut:]).labels,
        "`predict` for all": lambda: result.predict(frame).labels,
        "`predict` for one item": lambda: result.predict(frame[:PER_ITEM]).labels,
        "`annotators`": lambda: replace(result).annotators,
        "`items`": lambda: replace(result).items,
        "`alpha`": lambda: replace(result).alpha,
        "`suggest`": lambda: replace(result).suggest(100),
        "`save`, then `load`": lambda: (result.save(path), load(path)),
        "The same with pickle": lambda: (
            path.write_bytes(pickle.dumps(replace(result))),
            pickle.loads(path.read_bytes()),
        ),
        "`html_report`": lambda: html_report(replace(result)),
    }
    column = {name: f"{seconds(work, runs=2):.3f} s" for name, work in jobs.items()}
    return column | {"Size of the report": f"{len(html_report(result).encode()) / 1e6:.2f} MB"}


def main() -> None:
    warnings.filterwarnings("ignore", module="crowdkit")
    against_peers()
    with tempfile.TemporaryDirectory() as folder:
        columns = {
            f"{n:,} items, {n // 100:,} annotators": at_size(n, n // 100, Path(folder) / "result")
            for n in (100_000, 1_000_000)
        }
    print(f"\n| | {' | '.join(columns)} |\n|---|---|---|")
    for name, row in pd.DataFrame(columns).iterrows():
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
