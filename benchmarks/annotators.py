"""Checks `result.annotators` against the crowd sets' truth, which the fit never sees.

An annotator is scored if enough of its labels are on items with a truth, and they are nearly all of
its labels. The baseline is the usual one: the share of its labels that agree with the vote.
"""

import argparse
import warnings

import pandas as pd
from common import add_data_option, crowd_sets, print_table

from blindspot_pp import BlindspotWarning, aggregate

LEAST_LABELS = 20
LEAST_SHARE_WITH_TRUTH = 0.9


def annotators_of(labels: pd.DataFrame, truth: pd.Series) -> pd.DataFrame:
    result = aggregate(labels)
    labels["truth"] = labels["task"].map(truth)
    labels["right"] = labels["label"] == labels["truth"]
    labels["agrees"] = labels["label"] == labels["task"].map(result.votes.idxmax(axis=1))
    labels["by_chance"] = labels["label"].map(truth.value_counts(normalize=True)).fillna(0)
    known = labels.dropna(subset="truth").groupby("worker")
    table = result.annotators.join(known[["right", "agrees", "by_chance"]].mean(), how="inner")
    n_known = known.size()
    return table[(n_known >= LEAST_LABELS) & (n_known >= LEAST_SHARE_WITH_TRUTH * table["labels"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    sets = crowd_sets(parser.parse_args().data / "crowd")
    warnings.simplefilter("ignore", BlindspotWarning)
    table = pd.concat({name: annotators_of(*data) for name, data in sets.items()})

    per_annotator = {
        "Mean error of `accuracy`": (table["accuracy"] - table["right"]).abs(),
        "Mean error of agreement with the vote": (table["agrees"] - table["right"]).abs(),
        "Share of 90% intervals that hold the true accuracy": table["right"].between(
            table["accuracy_low"], table["accuracy_high"]
        ),
    }
    print_table(
        [f"Mean over {len(table.groupby(level=0))} sets", ""],
        ([name, f"{x.groupby(level=0).mean().mean():.3f}"] for name, x in per_annotator.items()),
    )

    flags = {name: table[name] for name in ("spammer", "inverted")}
    flags["group"] = table["group"].notna()
    flags["none"] = ~pd.concat(flags, axis=1).any(axis=1)
    print_table(
        ["Flag", "Annotators", "True accuracy", "If they ignored the items"],
        (
            [name, rows.sum(), *(f"{table[rows][c].mean():.3f}" for c in ("right", "by_chance"))]
            for name, rows in flags.items()
        ),
    )


if __name__ == "__main__":
    main()
