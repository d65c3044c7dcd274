"""Checks `result.annotators` against the crowd sets' truth, which the fit never sees.

An annotator is scored if enough of its labels are on items with a truth, and they are nearly all of
its labels. The baseline is the usual one: the share of its labels that agree with the vote.
"""

import argparse
import os
import warnings
from pathlib import Path

import pandas as pd

from blindspot_pp import BlindspotWarning, aggregate

LEAST_LABELS = 20
LEAST_SHARE_WITH_TRUTH = 0.9


def annotators_of(folder: Path) -> pd.DataFrame:
    labels = pd.read_csv(folder / "label.csv")
    truth = pd.read_csv(folder / "truth.csv", index_col="item")["truth"]
    result = aggregate(labels)
    labels["truth"] = labels["item"].map(truth)
    labels["right"] = labels["label"] == labels["truth"]
    labels["agrees"] = labels["label"] == labels["item"].map(result.votes.idxmax(axis=1))
    labels["by_chance"] = labels["label"].map(truth.value_counts(normalize=True)).fillna(0)
    known = labels.dropna(subset="truth").groupby("worker")
    table = result.annotators.join(known[["right", "agrees", "by_chance"]].mean(), how="inner")
    n_known = known.size()
    return table[(n_known >= LEAST_LABELS) & (n_known >= LEAST_SHARE_WITH_TRUTH * table["labels"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("BLINDSPOT_DATA"))
    data = parser.parse_args().data
    if data is None:
        parser.error("pass --data, or set BLINDSPOT_DATA to the folder of public label sets")
    warnings.simplefilter("ignore", BlindspotWarning)
    folders = sorted(path.parent for path in data.glob("crowd/*/label.csv"))
    table = pd.concat({folder.name: annotators_of(folder) for folder in folders})

    per_annotator = {
        "Mean error of `accuracy`": (table["accuracy"] - table["right"]).abs(),
        "Mean error of agreement with the vote": (table["agrees"] - table["right"]).abs(),
        "Share of 90% intervals that hold the true accuracy": table["right"].between(
            table["accuracy_low"], table["accuracy_high"]
        ),
    }
    print(f"| Mean over {len(table.groupby(level=0))} sets | |\n|---|---|")
    for name, values in per_annotator.items():
        print(f"| {name} | {values.groupby(level=0).mean().mean():.3f} |")

    flags = {name: table[name] for name in ("spammer", "inverted")}
    flags["group"] = table["group"].notna()
    flags["none"] = ~pd.concat(flags, axis=1).any(axis=1)
    print("\n| Flag | Annotators | True accuracy | If they ignored the items |\n|---|---|---|---|")
    for name, rows in flags.items():
        right, chance = table.loc[rows, ["right", "by_chance"]].mean()
        print(f"| {name} | {rows.sum()} | {right:.3f} | {chance:.3f} |")


if __name__ == "__main__":
    main()
