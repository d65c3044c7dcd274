"""Ids that a spreadsheet has lost, or that may be one id in two spellings."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from blindspot_pp.labels.checks.spellings import SPACES, SPREADSHEET_ERRORS, folded
from blindspot_pp.labels.encoding import NAN_TEXT, Coded
from blindspot_pp.notices import counted, listing, warn


def check_ids(
    ids: Coded,
    needed: np.ndarray | bool,
    role: str,
    place: Callable[[int], str],
    remedy: str = "fill it in, or pass --pooled",
) -> None:
    """Refuse the `needed` rows that have no id."""
    nameless = ids.codes < 0
    if ids.values.inferred_type == "string":
        if (lost := ids.values.isin(SPREADSHEET_ERRORS)).any() and (
            rows := np.append(lost, False)[ids.codes]
        ).any():
            raise ValueError(
                f"{place(int(rows.argmax()))} has the spreadsheet error "
                f"{listing(ids.values[lost], 1)} for its {role} id; correct it"
            )
        if len(lost := ids.values[ids.values.isin(NAN_TEXT)]):
            warn(f"the {role} id {listing(lost)} counts as one {role}; fill it in if it means none")
        texts = pa.array(ids.values, pa.string())
        forms = pc.utf8_trim(texts, SPACES)
        if len(blank := np.flatnonzero(pc.equal(forms, ""))):
            nameless = nameless | np.isin(ids.codes, blank)
        if role == "annotator":  # items are often words, so their letter case is no likely slip
            forms = pc.utf8_lower(pc.utf8_normalize(forms, "NFKC"))
        if not forms.equals(texts):
            _warn_if_alike(ids.values[forms.to_pandas().duplicated(keep=False)], role)
    if (nameless := nameless & needed).any():
        remedy = "fill it in" if role == "item" else remedy
        raise ValueError(
            f"{place(int(nameless.argmax()))} has a label but no {role} id "
            f"({counted(int(nameless.sum()), 'such row')} in all); {remedy}"
        )


def _warn_if_alike(ids: pd.Index, role: str) -> None:
    if len(ids):
        warn(
            f"the {role} ids {listing(sorted(ids, key=folded))} look alike, and are kept apart; "
            "correct them if they are the same"
        )
