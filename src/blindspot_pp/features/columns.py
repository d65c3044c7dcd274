"""What a column holds: numbers, categories, vectors such as embeddings, or dates and times."""

import re
import unicodedata
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from blindspot_pp.notices import listing

Kind = Literal["number", "category", "vector", "time"]

_GAPS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "?")  # only among numbers
_TRUTHS = {"false": 0.0, "true": 1.0}
_TIME = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{2,4}\b|\d{4}-\d\d-\d\d|\d{1,2}:\d\d")
_VECTOR = re.compile(r"[\[(][-+\d\s.,eEnNaA]+[\])]")
_SAMPLE = 1_000


def kind_of(cells: pd.Series) -> Kind:
    """Text counts as numbers if most of it is, so that a stray word is reported, not learnt."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    if types.is_numeric_dtype(cells) or types.is_timedelta64_dtype(cells):
        return "number"
    sample = cells.dropna()
    sample = sample.iloc[:: len(sample) // _SAMPLE + 1]
    if sample.empty:
        return "number"
    if isinstance(sample.iloc[0], list | tuple | np.ndarray):
        return "vector"
    texts = _texts(sample)
    texts = texts[~texts.isin(_GAPS)]
    if texts.empty or _parsed(texts).notna().mean() >= 0.5:
        return "number"
    if all(map(_VECTOR.fullmatch, texts)):
        return "vector"
    return "time" if all(map(_TIME.match, texts)) else "category"


def numbers(cells: pd.Series) -> np.ndarray:
    """As floats, with NaN for a gap. True and false are 1 and 0, and durations are in seconds."""
    if types.is_timedelta64_dtype(cells):
        cells = cells.dt.total_seconds()
    if types.is_complex_dtype(cells):
        raise ValueError(f"Complex data not supported, as in the column {cells.name!r}")
    if not types.is_numeric_dtype(cells):
        texts = _texts(cells)
        parsed = _parsed(texts)
        refuse(cells, parsed.isna() & ~texts.isin(_GAPS), "give a number, or leave it empty")
        cells = parsed
    return cells.to_numpy(float, na_value=np.nan)


def vectors(cells: pd.Series, width: int | None = None) -> np.ndarray:
    """(row, component) from lists, arrays or their text. A gap is a row of NaN."""

    def vector(cell: Any) -> np.ndarray | None:
        if isinstance(cell, str):
            cell = cell.strip("[]() ").replace(",", " ").split()
        try:
            return np.array(cell, float).ravel()
        except (TypeError, ValueError):
            return None

    present = cells.notna().to_numpy()
    found = [vector(cell) for cell in cells[present]]
    sizes = np.array([-1 if each is None else len(each) for each in found], int)
    width = width or int(np.bincount(sizes[sizes > 0], minlength=2).argmax()) or 1
    refuse(cells[present], sizes != width, f"give a list of {width} numbers")
    array = np.full((len(cells), width), np.nan)
    array[present] = np.reshape(np.array(found), (-1, width))
    return array


def categories(cells: pd.Series) -> tuple[np.ndarray, list[Any], list[str]]:
    """Each row's code, and for each code its value and a key that other spellings share.

    A gap has the value None and an empty key.
    """
    try:
        codes, uniques = pd.factorize(cells)
    except TypeError:
        raise TypeError(
            f"each argument must be a string or a number, or a list of numbers, but the column "
            f"{cells.name!r} holds {listing(cells, 3)}"
        ) from None
    values = [v if isinstance(v, str | int | float) else str(v) for v in uniques.tolist()]
    # A column of whole numbers turns to floats as soon as it has a gap.
    texts = (unicodedata.normalize("NFKC", str(value)).strip().casefold() for value in values)
    keys = [text.removesuffix(".0") for text in texts]
    return codes % (len(values) + 1), [*values, None], [*keys, ""]


def refuse(cells: pd.Series, wrong: Any, remedy: str) -> None:
    """Name the first wrong cell, if there is one."""
    if np.any(wrong):
        row, value = next(iter(cells[np.asarray(wrong)].items()))
        holds = "is empty" if pd.isna(value) is True else f"holds {listing([value])}"
        place = f"data row {row + 1}" if isinstance(row, int) else f"the row {row!r}"
        raise ValueError(f"the column {cells.name!r} {holds} in {place}; {remedy}")


def _texts(cells: pd.Series) -> pd.Series:
    return cells.astype(str).where(cells.notna(), "").str.strip().str.casefold()


def _parsed(texts: pd.Series) -> pd.Series:
    return pd.to_numeric(texts, errors="coerce").astype(float).fillna(texts.map(_TRUTHS))
