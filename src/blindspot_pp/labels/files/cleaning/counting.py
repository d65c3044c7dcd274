"""The one long reader: from any format's responses to `Labels` and gold labels."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from blindspot_pp.labels.checks.spellings import SPACES, SPREADSHEET_ERRORS, folded
from blindspot_pp.labels.encoding import Coded, encode, in_order, recode
from blindspot_pp.labels.files.cleaning.classes import Meanings, read_meanings
from blindspot_pp.labels.files.cleaning.combining import drop_non_votes, is_superseded, only_rows
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.layouts import Rows
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import counted, listing, warn


def count_votes(
    responses: Responses, options: Options
) -> tuple[Labels, pd.Series | None, list[str]]:
    """The labels, the gold labels, and notes on all that was merged or left out."""
    notes: list[str] = []
    left_out: Counter[str] = Counter()
    responses, is_gold = drop_non_votes(responses, left_out)
    if is_gold.any() and responses.annotator is not None:
        codes, ids = responses.annotator
        responses = replace(responses, annotator=Coded(np.where(is_gold, -1, codes), ids))
    meanings = read_meanings(responses, options, notes)
    answered = np.array([held is not None for held in meanings.choices] + [False])
    answered = answered[responses.label.codes]
    _check_ids(responses, responses.item, answered, "item")

    gold = None
    if (is_gold & answered).any():
        gold = _gold(only_rows(responses, is_gold & answered), meanings, options, notes)
    left_out["with no label"] += int(np.count_nonzero(~(answered | is_gold)))
    responses = only_rows(responses, answered & ~is_gold)
    if responses.annotator is not None:
        _check_ids(responses, responses.annotator, True, "annotator")
    if options.repeats == "last":
        if responses.annotator is None:
            raise ValueError("--repeats last needs annotators, but these labels are pooled")
        earlier = is_superseded(responses.item.codes, responses.annotator.codes)
        left_out["replaced by a later label"] += int(earlier.sum())
        responses = only_rows(responses, ~earlier)

    labels = (_with_choices if options.multi else _with_one_class)(responses, meanings)
    if left_out := +left_out:
        reasons = ", ".join(f"{number:,} {why}" for why, number in left_out.most_common())
        notes.append(f"left out {counted(left_out.total(), 'row')}: {reasons}")
    if not labels.pooled and (repeats := _repeats(next(iter(labels.choices.values()), labels))):
        notes.append(
            f"kept {counted(repeats, 'repeated label')} by the same annotator on the same item; "
            "--repeats last keeps only the last"
        )
    return replace(labels, n_missing=left_out["with no label"]), gold, notes


def _check_ids(responses: Responses, ids: Coded, needed: np.ndarray | bool, role: str) -> None:
    if (nameless := (ids.codes < 0) & needed).any():
        remedy = "fill it in" if role == "item" else "fill it in, or pass --pooled"
        raise ValueError(
            f"{responses.place(int(nameless.argmax()))} has a label but no {role} id "
            f"({counted(int(nameless.sum()), 'such row')} in all); {remedy}"
        )
    if ids.values.inferred_type == "string":
        lost = ids.values.isin(SPREADSHEET_ERRORS)
        if lost.any() and (rows := np.append(lost, False)[ids.codes]).any():
            raise ValueError(
                f"{responses.place(int(rows.argmax()))} has the spreadsheet error "
                f"{listing(ids.values[lost], 1)} for its {role} id; correct it"
            )
        _warn_if_alike(ids.values, role)


def _warn_if_alike(ids: pd.Index, role: str) -> None:
    """Items are often words, so only for annotators is letter case a likely slip."""
    texts = pa.array(ids, pa.string())
    forms = pc.utf8_trim(texts, SPACES)
    if role == "annotator":
        forms = pc.utf8_lower(pc.utf8_normalize(forms, "NFKC"))
    if not forms.equals(texts) and (alike := forms.to_pandas().duplicated(keep=False)).any():
        warn(
            f"the {role} ids {listing(sorted(ids[alike], key=folded))} look alike, and are kept "
            "apart; correct the file if they are the same"
        )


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


def _with_one_class(responses: Responses, meanings: Meanings) -> Labels:
    item = responses.item if responses.in_order else in_order(responses.item)
    annotator = responses.annotator and encode(_categorical(responses.annotator))
    codes = recode(responses.label.codes, [held[0] if held else -1 for held in meanings.choices])
    label = Coded(codes, meanings.classes)
    if responses.count is None:
        return Labels.from_rows(Rows(item, annotator, label, weights=responses.weights))
    # Counted rows must be distinct, which those of two files need not be.
    counts = pd.Series(responses.count).groupby([item.codes, label.codes]).sum()
    items, classes = (counts.index.get_level_values(level).to_numpy() for level in (0, 1))
    return Labels.from_rows(
        Rows(Coded(items, item.values), None, Coded(classes, label.values), counts.to_numpy())
    )


def _with_choices(responses: Responses, meanings: Meanings) -> Labels:
    if responses.count is not None or responses.weights is not None:
        raise ValueError("--multi needs one row per answer, which a table of counts does not have")
    classes = meanings.classes.tolist()
    lists = ([classes[code] for code in dict.fromkeys(held or ())] for held in meanings.choices)
    # One more row for each item, with no label, so that every item keeps its place.
    every_item = np.arange(len(responses.item.values))
    nothing = np.full(len(every_item), -1)

    def extended(column: Coded, codes: np.ndarray) -> pd.Categorical:
        return _categorical(Coded(np.append(column.codes, codes), column.values))

    table = {
        "item": extended(responses.item, every_item),
        "label": np.fromiter([*lists, None], dtype=object)[
            np.append(responses.label.codes, nothing)
        ],
    }
    if responses.annotator is not None:
        table["annotator"] = extended(responses.annotator, nothing)
    return Labels.from_long(pd.DataFrame(table), multi=True, classes=classes)


def _categorical(column: Coded) -> pd.Categorical:
    return pd.Categorical.from_codes(column.codes, column.values, validate=False)


def _repeats(labels: Labels) -> int:
    """How many labels an annotator gave to an item beyond the first."""
    annotator = labels.annotator
    again = np.append(False, annotator[1:] == annotator[:-1])
    again[labels.offsets[labels.offsets < len(again)]] = False
    extra = 0 if labels.count is None else int(labels.count.sum()) - len(labels.count)
    return int(np.count_nonzero(again)) + extra
