"""Accuracy and calibration of each method, beside the vote and crowd-kit.

python benchmarks/accuracy.py --data DIR
"""

import argparse
import warnings
from itertools import product

import numpy as np
from common import add_data_option, crowd_sets, print_table, seconds
from crowdkit.aggregation import DawidSkene

from blindspot_pp import aggregate
from blindspot_pp.aggregation.analysis.scores import score_proba

METHODS = {
    "vote": lambda table: aggregate(table, method="majority").proba,
    "crowd-kit": lambda table: DawidSkene().fit_predict_proba(table),
    "`em`": lambda table: aggregate(table, method="em").proba,
    "`auto`": lambda table: aggregate(table).proba,
}


def scored(proba, truth):
    scores = score_proba(proba.loc[truth.index].to_numpy(), proba.columns.get_indexer(truth))
    return scores.accuracy, scores.log_loss, scores.ece


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    sets = crowd_sets(parser.parse_args().data)
    warnings.simplefilter("ignore")
    scores = np.empty((len(sets), len(METHODS), 3))
    times = np.zeros(len(METHODS))
    for (s, (table, truth)), (m, method) in product(
        enumerate(sets.values()), enumerate(METHODS.values())
    ):
        scores[s, m] = scored(method(table), truth)
        times[m] += seconds(lambda: method(table))  # noqa: B023

    print_table(
        ["Method", "Accuracy", "Log-loss", "ECE", f"Seconds, all {len(sets)}, once compiled"],
        (
            [name, *(f"{x:.4f}" for x in means), f"{time:.2f}"]
            for name, means, time in zip(METHODS, scores.mean(axis=0), times, strict=True)
        ),
    )
    print("Accuracy and log-loss on each set:\n")
    print_table(
        ["Set", "Labels", *METHODS],
        (
            [name, f"{len(table):,}", *(f"{accuracy:.3f}, {loss:.2f}" for accuracy, loss, _ in row)]
            for (name, (table, _)), row in zip(sets.items(), scores, strict=True)
        ),
    )


if __name__ == "__main__":
    main()
