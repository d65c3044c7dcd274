"""`Responses`: the long table that every format maps onto."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blindspot_pp.labels.encoding import Coded

GOLD = "gold"  # the reason given for a row that holds an item's known class, not a vote
NO_LABEL = "with no label"
SAME_ANSWER = "answer"  # the weakest stamp, for an export that has no other


@dataclass(frozen=True)
class Responses:
    """One row per answer, with the labels spelled as in the file."""

    item: Coded
    annotator: Coded | None
    label: Coded
    place: Callable[[int], str]
    left_out: Coded | None = None
    """Why a row is no vote, such as "rejected"."""
    key: Coded | None = None
    """The platform's id for the answer, by which a second export of it is known."""
    stamps: Mapping[str, Coded] = field(default_factory=dict)
    """Where each install of the platform counts its keys from 1, what else marks an answer."""
    content: Coded | None = None
    """What was shown to the annotator, where the item's id is the platform's own."""
    model: Coded | None = None
    """In an evaluation, the model whose output the item is."""
    is_form: bool = False
    """Whether each row is a submitted form, in which an empty cell may be an unticked box."""
    count: np.ndarray | None = None
    """Per row, how many votes it stands for."""
    weights: np.ndarray | None = None
    """Per item, how many items it stands for."""
    in_order: bool = False
    """Whether the items are the rows of a table, and keep that order."""
    numbered: bool = False
    """Whether the file has no item ids, so that items are numbered from 0."""
    classes: Sequence[Any] | None = None
    """The classes, where the file declares them."""
    unended: tuple[str, ...] = ()
    """The cells in which a file may have been cut short."""
