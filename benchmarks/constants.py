"""Chooses the default method's constants, and scores each set with constants chosen without it.

python benchmarks/constants.py --data DIR
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
from common import add_data_option, crowd_sets, print_table

from blindspot_pp import Auto, Labels, aggregate
from blindspot_pp.aggregation.scores import score, score_proba
from blindspot_pp.aggregation.setting import known_classes

GRID = {
    "anchor": (0.3, 0.4, 0.5, 0.6),
    "prior_stress": (0.3, 0.6, 0.9),
    "overlap": (0.5, 0.65, 0.8, 0.95),
    "exponent": (0.75, 0.85, 0.95),
}
# A point of accuracy is worth 0.07 of log-loss, or 0.02 of calibration error.
LOSS = np.array([-7, 1, 3.5])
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
    """The mean of the settings with the least loss."""
    settings = np.array(list(product(*GRID.values())))
    best = settings[np.argsort(loss, kind="stable")[:N_AVERAGED]]
    return dict(zip(GRID, best.mean(axis=0).round(2).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    sets = crowd_sets(parser.parse_args().data).values()
    loss = np.array([list(scores_on_grid(*data)) for data in sets]) @ LOSS
    total = loss.sum(axis=0)

    def row(name, losses):
        scores = [
            score(aggregate(table, method=Auto(**chosen(seen))), truth)
            for (table, truth), seen in zip(sets, losses, strict=True)
        ]
        accuracy, _, log_loss, ece = np.mean(scores, axis=0)
        return [name, *(f"{x:.4f}" for x in (accuracy, log_loss, ece))]

    print_table(
        ["Constants chosen on", "Accuracy", "Log-loss", "ECE"],
        [row("the other sets, for each set", total - loss), row("all sets", [total] * len(sets))],
    )
    print(
        f"Constants are the mean of the best {N_AVERAGED} of {len(total)} settings. On all sets:",
        ", ".join(f"`{name}={value}`" for name, value in chosen(total).items()) + ".",
    )


if __name__ == "__main__":
    main()
