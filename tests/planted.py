"""Small crowds whose truth is known, for the tests of the result's tools."""

import numpy as np
import pandas as pd


def spelled(text):
    """A word per item and a letter per annotator; `.` is no label, and `*n` repeats the item."""
    words = []
    for word in text.split():
        letters, _, times = word.partition("*")
        words += [letters] * int(times or 1)
    return {
        item: {who: label for who, label in enumerate(word, 1) if label != "."}
        for item, word in enumerate(words)
    }


def one_coin(accuracy, n_classes):
    same = np.eye(n_classes)
    return [a * same + (1 - a) * (1 - same) / (n_classes - 1) for a in accuracy]


def crowd(confusions, n_items, per_item, shares=None, seed=0):
    """A long table of simulated labels, and each item's true class."""
    rng = np.random.default_rng(seed)
    confusions = np.asarray(confusions)
    truth = rng.choice(confusions.shape[1], n_items, p=shares)
    annotator = rng.random((n_items, len(confusions))).argsort(axis=1)[:, :per_item].ravel()
    item = np.repeat(np.arange(n_items), per_item)
    edges = confusions[annotator, truth[item]].cumsum(axis=1)[:, :-1]
    label = (rng.random((len(item), 1)) > edges).sum(axis=1)
    return pd.DataFrame({"item": item, "annotator": annotator, "label": label}), pd.Series(truth)


def columns(n_items, share, accuracies, seed=0):
    """An items x annotators array of 0/1 labels, and the truth."""
    rng = np.random.default_rng(seed)
    truth = (rng.random(n_items) < share).astype(int)
    return np.column_stack([truth ^ (rng.random(n_items) > a) for a in accuracies]), pd.Series(
        truth
    )


def harsh_judges(n_items=2000, seed=0):
    """Nine in ten items pass, but five judges all take the same 45% of the items for fails."""
    rng = np.random.default_rng(seed)
    truth = (rng.random(n_items) < 0.9).astype(int)
    seen = truth * (rng.random(n_items) > 0.45)
    return seen[:, None] ^ (rng.random((n_items, 5)) > 0.85), pd.Series(truth)
