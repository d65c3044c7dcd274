"""Labels that are numbers on a scale, of which there may be as many as there are labels."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from blindspot_pp.labels.checks.spellings import number, text
from blindspot_pp.notices import listing

_THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"


def as_numbers(values: pd.Index, place: Callable[[int], str] | None = None) -> np.ndarray:
    """Each value as a number, or else NaN. All commas in one column mean the same."""
    if values.dtype.kind in "biuf":
        return values.to_numpy(float, na_value=np.nan)
    is_text = values.inferred_type == "string"
    texts = pd.Series(values if is_text else list(map(text, values)), dtype=str).str.strip()
    texts = texts.str.replace("\N{MINUS SIGN}", "-")
    if (commas := texts.str.fullmatch(r"[+-]?\d+,\d+")).any():
        if texts[commas].str.fullmatch(_THOUSANDS).all():
            at = int(commas.argmax())
            raise ValueError(
                f"{place(at) if place else 'a score'} has {listing([texts[at]])}, whose comma may "
                "separate thousands or decimals; save the numbers with a decimal point only"
            )
        texts = texts.mask(commas, texts.str.replace(",", "."))
    try:
        return texts.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    except ValueError:
        return np.array([number(spelling) for spelling in texts.tolist()])
