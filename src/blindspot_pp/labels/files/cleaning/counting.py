"""The one long reader: from any format's responses to `Labels` and gold labels."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels.checks.classes import Given, Meanings, Rules, read_meanings
from blindspot_pp.labels.checks.ids import check_ids
from blindspot_pp.labels.checks.spellings import UNTICKED, folded, text, unticked
from blindspot_pp.labels.encoding import Coded, in_order, only_used
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.cleaning.combining import drop_non_votes, is_superseded, only_rows
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import NO_LABEL, Responses
from blindspot_pp.labels.layouts import Rows
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import counted, listing


def count_votes(
    responses: Responses, options: Options, notes: list[str]
) -> tuple[Labels, pd.Series | None]:
    """The labels and the gold labels. `notes` gains all that was merged or left out."""
    left_out: Counter[str] = Counter()
    responses, is_gold = drop_non_votes(responses, left_out)
    if is_gold.any() and responses.annotator is not None:
        codes, ids = responses.annotator
        responses = replace(responses, annotator=Coded(np.where(is_gold, -1, codes), ids))
    missing = several(options.missing)
    if responses.is_form and "" not in missing:
        responses = replace(
            responses, label=_with_unticked(responses.label, is_gold, options, notes)
        )
    classes = responses.classes if options.classes is None else options.classes
    given = Given(responses.label, responses.annotator, responses.place, responses.unended)
    rules = Rules(classes, missing, options.multi, options.separator, options.spellings)
    meanings = read_meanings(given, rules._replace(scores=options.scores), notes)
    answered = np.array([held is not None for held in meanings.choices] + [False])
    answered = answered[responses.label.codes]
    check_ids(responses.item, answered, "item", responses.place)

    gold = None
    if (is_gold & answered).any():
        gold = _gold(only_rows(responses, is_gold & answered), meanings, options, notes)
    left_out[NO_LABEL] += int(np.count_nonzero(~(answered | is_gold)))
    responses = only_rows(responses, answered & ~is_gold)
    if responses.annotator is not None:
        check_ids(responses.annotator, True, "annotator", responses.place)
    if options.repeats == "last":
        if responses.annotator is None:
            raise ValueError("--repeats last needs annotators, but these labels are pooled")
        earlier = is_superseded(responses.item.codes, responses.annotator.codes)
        left_out["replaced by a later label"] += int(earlier.sum())
        responses = only_rows(responses, ~earlier)

    labels = Labels.from_rows(
        Rows(
            responses.item if responses.in_order else in_order(responses.item),
            responses.annotator and in_order(only_used(*responses.annotator)),
            responses.label if options.multi else meanings.of(responses.label.codes),
            responses.count,
            responses.weights,
            ordered=classes is not None,
            choices=meanings if options.multi else None,
        )
    )
    if left_out := +left_out:
        reasons = ", ".join(f"{number:,} {why}" for why, number in left_out.most_common())
        notes.append(f"left out {counted(left_out.total(), 'row')}: {reasons}")
    if not labels.pooled and (repeats := _repeats(next(iter(labels.choices.values()), labels))):
        notes.append(
            f"kept {counted(repeats, 'repeated label')} by the same annotator on the same item; "
            "--repeats last keeps only the last"
        )
    return replace(labels, n_missing=left_out[NO_LABEL], notes=tuple(notes)), gold


def _with_unticked(label: Coded, is_gold: np.ndarray, options: Options, notes: list[str]) -> Coded:
    """A form reports only the boxes that were ticked, so there an empty cell is an answer."""
    is_empty = (label.codes < 0) & ~is_gold
    n_empty = int(np.count_nonzero(is_empty))
    said = only_used(label.codes[~is_gold], label.values).values if n_empty else []
    forms = set(map(folded, said[:100]))
    is_one_box = len(forms) == 1 and forms.isdisjoint([*UNTICKED.values(), "[]"])
    if options.multi and forms:
        nothing = "[]"
    elif is_one_box and (n_empty > 1 or forms <= UNTICKED.keys()):
        nothing = unticked(text(said[0]))
    else:
        return label
    notes.append(
        f"read {counted(n_empty, 'empty answer')} as {nothing!r}, for boxes left unticked; "
        "--missing '' takes them for no label"
    )
    values = cells.index_text(label.values).append(pd.Index([nothing]))
    return Coded(np.where(is_empty, len(label.values), label.codes), values)


def _gold(known: Responses, meanings: Meanings, options: Options, notes: list[str]) -> Any:
    distinct, choices = pd.factorize(
        pd.Series([tuple(sorted(set(held or ()))) for held in meanings.choices], dtype=object)
    )
    pairs = pd.DataFrame({"item": known.item.codes, "choice": distinct[known.label.codes]})
    pairs = pairs.drop_duplicates()
    if (disputed := pairs["item"].duplicated(keep=False)).any():
        items = known.item.values[pairs["item"][disputed].unique()]
        notes.append(f"the gold labels of {listing(items)} disagree, and are not used")
    pairs, classes = pairs[~disputed], meanings.classes.tolist()
    lists = [[classes[code] for code in held] for held in choices[pairs["choice"]]]
    values = lists if options.multi else [only for (only,) in lists]
    return pd.Series(values, known.item.values[pairs["item"]], name="gold") if values else None


def _repeats(labels: Labels) -> int:
    """How many labels an annotator gave to an item beyond the first."""
    annotator = labels.annotator
    again = np.append(False, annotator[1:] == annotator[:-1])
    again[labels.offsets[labels.offsets < len(again)]] = False
    extra = 0 if labels.count is None else int(labels.count.sum()) - len(labels.count)
    return int(np.count_nonzero(again)) + extra
