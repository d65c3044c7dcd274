"""Tells a second export of an answer from another answer that has the same number.

Each install of Label Studio counts its users, tasks and annotations from 1, and people who label
on their own computers each have one.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from blindspot_pp.labels.checks.spellings import text
from blindspot_pp.labels.encoding import Coded
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.responses import SAME_ANSWER, Responses


def by_install(responses: Responses, file: Coded, options: Options, notes: list[str]) -> Responses:
    """The responses with keys, and annotators' numbers, that no two installs share."""
    ((kind, stamp),) = responses.stamps.items()
    responses = replace(responses, stamps={})
    if responses.key is None or (kind == SAME_ANSWER and options.repeats == "last"):
        return responses
    rows = pd.DataFrame({"key": responses.key.codes, "stamp": stamp.codes, "file": file.codes})
    rows = rows[rows["key"] >= 0]
    answer = rows.groupby(["key", "stamp"], sort=False).ngroup()
    keys = np.full(len(file.codes), -1)
    keys[rows.index] = answer
    responses = replace(responses, key=Coded(keys, pd.RangeIndex(len(keys))))

    firsts = rows[~answer.duplicated()].drop_duplicates(["key", "file"])
    if not (clash := firsts["key"].duplicated()).any():
        return responses
    if kind == SAME_ANSWER:
        raise ValueError(
            f"{responses.place(clash.idxmax())} gives another answer under an annotation id that "
            "an earlier file has too. If it is a correction, pass --repeats last; if the files are "
            "from different installs, export them with the field created_at or unique_id"
        )
    # Files are from one install if they share an answer.
    first_file = rows["file"].groupby(answer).transform("min").groupby(rows["file"]).min()
    install = first_file.reindex(range(len(file.values)), fill_value=0).to_numpy()[file.codes]
    notes.append(
        f"the files are from {len(set(first_file))} installs, whose numbers are kept apart"
    )
    if responses.annotator is None:
        return responses
    codes, ids = responses.annotator
    signed = codes >= 0
    pair, pairs = pd.MultiIndex.from_arrays([codes[signed], install[signed]]).factorize()
    names = [
        f"{who} in {file.values[at]}" if (who := text(ids[code])).isdigit() else who
        for code, at in pairs
    ]
    merged, distinct = pd.Index(names).factorize()
    codes = codes.copy()
    codes[signed] = merged[pair]
    return replace(responses, annotator=Coded(codes, distinct))
