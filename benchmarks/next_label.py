"""Replays crowd sets to see how many labels `result.suggest` saves over spreading them evenly.

Each run starts from one random label per item, and adds labels in rounds of a quarter of the items,
refitting after each. A label can only be one that the set really holds. No rule sees the truth.
"""

import argparse
import os
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from blindspot_pp import BlindspotWarning, Result, aggregate
from blindspot_pp.aggregation.scores import score

LEAST_LABELS = 10
EVEN_LABELS = 5
ROUNDS_PER_LABEL = 4
SHOWN_SHARES = (40, 55, 70)

Rule = Callable[[Result, pd.DataFrame, int], pd.Index]


def next_rows(pool: pd.DataFrame, ranked: pd.Index, n: int) -> pd.Index:
    """The next label, by whoever comes first in the shuffled pool, of the first `n` items."""
    first = pool.drop_duplicates("item").reset_index().set_index("item")["index"]
    return pd.Index(first[ranked[ranked.isin(first.index)][:n]])


def least_confident(result: Result, pool: pd.DataFrame, n: int) -> pd.Index:
    return next_rows(pool, result.confidence.sort_values(kind="stable").index, n)


def suggested_items(result: Result, pool: pd.DataFrame, n: int) -> pd.Index:
    return next_rows(pool, result.suggest(len(result.labels)).index, n)


def suggested_pairs(result: Result, pool: pd.DataFrame, n: int) -> pd.Index:
    asked = result.suggest(n, among=pool[["item", "worker"]]).reset_index()
    asked = asked[["item", "annotator"]].rename(columns={"annotator": "worker"})
    return pd.Index(asked.merge(pool.reset_index()).drop_duplicates("item")["index"])


RULES: dict[str, Rule] = {
    "Least confident item": least_confident,
    "`suggest(n)`": suggested_items,
    "`suggest(n, among=pairs)`": suggested_pairs,
}


def replay(labels: pd.DataFrame, truth: pd.Series, rule: Rule) -> pd.Series:
    """Accuracy by the labels used, as a percentage of those that the even spread uses."""
    classes = sorted(labels["label"].unique())
    used = ~labels["item"].duplicated()
    n_items = int(used.sum())
    accuracy = {}
    for rounds in range(ROUNDS_PER_LABEL, EVEN_LABELS * ROUNDS_PER_LABEL + 1):
        result = aggregate(labels[used], classes=classes)
        accuracy[100 * rounds // (EVEN_LABELS * ROUNDS_PER_LABEL)] = score(result, truth).accuracy
        wanted = n_items * (rounds + 1) // ROUNDS_PER_LABEL - int(used.sum())
        used[rule(result, labels[~used], wanted)] = True
    return pd.Series(accuracy)


def share_needed(curve: pd.Series, target: float) -> str:
    """From which share on the curve stays at or above the target."""
    stays = (curve >= target)[::-1].cummin()[::-1]
    return f"{stays.idxmax()}%" if stays.any() else "over 100%"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("BLINDSPOT_DATA"))
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.data is None:
        parser.error("pass --data, or set BLINDSPOT_DATA to the folder of public label sets")
    warnings.simplefilter("ignore", BlindspotWarning)  # the first rounds have too few labels

    even, curves = {}, {}
    for folder in sorted(path.parent for path in args.data.glob("crowd/*/label.csv")):
        labels = pd.read_csv(folder / "label.csv")
        if labels["item"].value_counts().min() < LEAST_LABELS:
            continue
        truth = pd.read_csv(folder / "truth.csv", index_col="item")["truth"]
        for run in range(args.runs):
            shuffled = labels.sample(frac=1, random_state=args.seed + run)
            spread = shuffled.groupby("item").head(EVEN_LABELS)
            even[folder.name, run] = score(aggregate(spread), truth).accuracy
            for name, rule in RULES.items():
                curves[name, folder.name, run] = replay(shuffled, truth, rule)
    targets, accuracy = pd.Series(even), pd.DataFrame(curves).T.sort_index()

    print(f"Mean accuracy with {EVEN_LABELS} labels on every item: {targets.mean():.4f}\n")
    shares = " | ".join(f"Accuracy at {share}%" for share in SHOWN_SHARES)
    print(f"| Rule | Labels needed | {shares} |\n|---|---|{'---|' * len(SHOWN_SHARES)}")
    for name in RULES:
        curve = accuracy.loc[name].mean()
        shown = " | ".join(f"{curve[share]:.4f}" for share in SHOWN_SHARES)
        print(f"| {name} | {share_needed(curve, targets.mean())} | {shown} |")
    by_run = (
        accuracy.groupby(level=[0, 2]).mean().sub(targets.groupby(level=1).mean(), axis=0, level=1)
    )
    error = by_run[list(SHOWN_SHARES)].groupby(level=0).sem().to_numpy()
    print(f"\nStandard errors of the differences from the even spread: up to {np.max(error):.4f}\n")

    print(f"| Set | Even spread | {' | '.join(RULES)} |\n|---|---|{'---|' * len(RULES)}")
    for data_set, target in targets.groupby(level=0).mean().items():
        needed = (share_needed(accuracy.loc[name, data_set].mean(), target) for name in RULES)
        print(f"| {data_set} | {target:.4f} | {' | '.join(needed)} |")


if __name__ == "__main__":
    main()
