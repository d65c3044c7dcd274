"""Scores the default method on each set, with its constants chosen on the other sets.

python benchmarks/constants.py --data DIR
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
from common import add_data_option, crowd_sets, print_table

from blindspot_pp import Auto, Labels, aggregate
from blindspot_pp.aggregation.analysis.scores import score_proba
from blindspot_pp.aggregation.problem.known import known_classes
from blindspot_pp.aggregation.results.scoring import score_result

GRID = {
    "anchor": (0.3, 0.4, 0.5),
    "prior_stress": (0.3, 0.45, 0.6, 0.75),
    "overlap": (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8),
    "exponent": (0.75, 0.8, 0.85, 0.9),
}
# A point of accuracy is worth 0.07 of log-loss, or 0.02 of calibration error.
LOSS = np.array([-7, 1, 3.5])
MOST_BELOW_VOTE = 0.025  # a setting that falls further behind on any set is ruled out
N_AVERAGED = 15  # many settings are nearly as good, and the very best one is mostly luck


def scores_on_grid(table, truth):
    """(setting, score) for one set. The last two constants need no new fit."""
    labels = Labels.from_long(table)
    scored = Labels.from_long(table[table["task"].isin(truth.index)], classes=labels.classes)
    known = known_classes(truth, scored.items, scored.classes, "truth")
    for anchor, stress in product(GRID["anchor"], GRID["prior_stress"]):
        result = aggregate(labels, method=Auto(anchor=anchor, prior_stress=stress))
        fitted = result.fit.parameters
        for overlap, exponent in product(GRID["overlap"], GRID["exponent"]):
            parameters = fitted._replace(
                overlap=np.float32(fitted.overlap * overlap / Auto.overlap),
                exponent=np.float32(exponent),
            )
            changed = replace(result, fit=replace(result.fit, parameters=parameters))
            scores = score_proba(changed.predict(scored).proba.to_numpy(), known)
            yield scores.accuracy, scores.log_loss, scores.ece


def chosen(loss):
    """The number of the setting nearest to the mean of those with the least loss."""
    shape = [len(values) for values in GRID.values()]
    best = np.unravel_index(np.argsort(loss, kind="stable")[:N_AVERAGED], shape)
    return np.ravel_multi_index(np.mean(best, axis=1).round().astype(int), shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    sets = crowd_sets(parser.parse_args().data).values()
    on_grid = np.array([list(scores_on_grid(*data)) for data in sets])
    vote = [
        [score_result(aggregate(table, method="majority"), truth).accuracy] for table, truth in sets
    ]
    loss = on_grid @ LOSS + 100 * (vote - on_grid[..., 0] > MOST_BELOW_VOTE)
    total = loss.sum(axis=0)

    held_out = [scores[chosen(total - own)] for scores, own in zip(on_grid, loss, strict=True)]
    print_table(
        [f"Constants, from {len(total)} settings", "Accuracy", "Log-loss", "ECE"],
        [["chosen without the set", *(f"{x:.4f}" for x in np.mean(held_out, axis=0))]],
    )


if __name__ == "__main__":
    main()
