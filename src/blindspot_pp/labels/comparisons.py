"""`Comparisons`: which of two items won, from a frame or from a file's columns."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels import columns
from blindspot_pp.labels.checks.ids import check_ids
from blindspot_pp.labels.checks.spellings import SPACES, neat, text
from blindspot_pp.labels.encoding import Coded, encode, in_order, only_used, recode
from blindspot_pp.notices import counted, listing, warn

LEFT, TIE, RIGHT = 1, 0, -1
_BLANK, _OTHER = 2, 3

_SIDES = [
    ("left", "right"), ("first", "second"), ("a", "b"), ("x", "y"), ("leftitem", "rightitem"),
    *((f"{noun}{a}", f"{noun}{b}")
      for noun in ("model", "item", "system", "option", "player", "candidate")
      for a, b in ("ab", "12")),
]  # fmt: skip
_WINNERS = ("winner", "label", "preference", "preferred", "choice", "verdict", "result", "outcome")
_FLAGS = ("winnermodela", "winnertie", "winnermodelb")  # a 0/1 column per outcome
_PROMPTS = ("prompt", "question", "task", "query")
_TIES = ("tie", "tied", "draw", "equal", "same", "both", "neither", "bothbad", "bothgood")
_WORDS = {
    **dict.fromkeys((*_TIES, *(f"tie{word}" for word in _TIES)), TIE),
    **{left: LEFT for left, _ in _SIDES},
    **{right: RIGHT for _, right in _SIDES},
}

# Several columns of one table, coded with the same values.
Coder = Callable[[Sequence[Any]], list[Coded]]


@dataclass(frozen=True, eq=False, repr=False)
class Comparisons:
    """A row per comparison. Build one with `from_table` or `read_comparisons`."""

    items: pd.Index
    left: np.ndarray
    right: np.ndarray
    outcome: np.ndarray
    """1 where the left item won, 0 for a tie, and -1 where the right one won."""
    annotators: pd.Index
    """Empty if the table names none."""
    annotator: np.ndarray | None = None
    prompt: np.ndarray | None = None
    has_sides: bool = True
    """Whether left and right are the sides that the items were shown on."""
    notes: tuple[str, ...] = ()

    @classmethod
    def from_table(cls, table: Any, **names: Hashable | None) -> "Comparisons":
        """Read a pandas, Polars or Arrow table.

        `left`, `right`, `winner`, `annotator` and `prompt` name columns that have no usual name.
        """
        if not isinstance(table, pd.DataFrame):
            table = columns.any_frame(table)

        def coded(some: Sequence[Any]) -> list[Coded]:
            frame = columns.to_pandas(table, some)
            return _with_shared_values([encode(frame[name]) for name in some])

        header = list(table.columns)
        return cls.from_columns(header, coded, "the row at position {}".format, names)

    @classmethod
    def from_columns(
        cls, header: list[Any], coded: Coder, place: Callable[[int], str], names: dict[str, Any]
    ) -> "Comparisons":
        """What frames and files share."""
        chosen = _columns(header, **names)
        left, right = coded([chosen["left"], chosen["right"]])
        if not len(left.codes):
            raise ValueError("there are no comparisons: the table has no rows")
        outcome = _outcomes(left, right, chosen["winner"], coded, place)
        is_blank = outcome == _BLANK
        for side in left, right:
            check_ids(side, ~is_blank, "item", place)
        is_self = (left.codes == right.codes) & ~is_blank
        notes = [
            f"left out {counted(int(rows.sum()), 'row')} {why}, from {place(int(rows.argmax()))}"
            for why, rows in {
                "with no winner": is_blank & (left.codes >= 0),
                "with the same item on both sides": is_self,
            }.items()
            if rows.any()
        ]
        kept: Any = ~(is_blank | is_self)
        if not kept.any():
            raise ValueError("there are no comparisons: no row has two items and a winner")
        who, prompt = (
            None if chosen[role] is None else coded([chosen[role]])[0]
            for role in ("annotator", "prompt")
        )
        if who is not None:
            check_ids(who, kept, "annotator", place, remedy="fill it in, or remove that column")
        kept = slice(None) if kept.all() else kept
        outcome = outcome[kept]
        sides, items = in_order(
            only_used(np.stack([left.codes, right.codes])[:, kept], left.values)
        )
        who = who and in_order(only_used(who.codes[kept], who.values))
        has_sides = bool(outcome.min() < 0 < outcome.max())
        if not has_sides and chosen["winner"] and np.count_nonzero(outcome) > 20:
            warn("the same side always wins, so the table is taken to be sorted by winner")
        return cls(
            items.set_names("item"),
            sides[0].astype(np.int32),
            sides[1].astype(np.int32),
            outcome,
            (pd.Index([]) if who is None else who.values).set_names("annotator"),
            who and who.codes.astype(np.int32),
            prompt and _each_blank_apart(prompt.codes[kept]),
            has_sides,
            (*notes, *[f"prompts are from the column {chosen['prompt']!r}"] * (prompt is not None)),
        )  # fmt: skip

    def __repr__(self) -> str:
        return "\n  ".join([f"Comparisons({self.sizes})", *self.notes])

    @property
    def sizes(self) -> str:
        """In words, how many comparisons, items, annotators and ties there are."""
        line = f"{len(self.left):,} among {counted(len(self.items), 'item')}"
        if len(self.annotators):
            line += f" by {counted(len(self.annotators), 'annotator')}"
        return f"{line}, with {counted(int(np.sum(self.outcome == TIE)), 'tie')}"


def _columns(header: list[Any], **names: Any) -> dict[str, Any]:
    """Each role's column. `winner` is a list: of one, of flags, or empty if `left` always won."""
    roles = ("left", "right", "winner", "annotator", "prompt")
    if unknown := [role for role in names if role not in roles]:
        raise TypeError(f"{listing(unknown)} is no role of a column; there are {listing(roles)}")
    chosen = {role: names.get(role) for role in roles}
    named = [columns.require_column(header, name) for name in chosen.values() if name is not None]
    if len(set(named)) < len(named):
        raise ValueError(f"each role needs a column of its own; got {listing(named)}")
    # `question_id` goes before `question`, whose text may be long.
    spare = sorted((name for name in header if name not in named), key=lambda n: len(str(n)))
    usual = {columns.plain_name(name): name for name in spare}

    def first(candidates: Sequence[str]) -> Any:
        return next((usual[name] for name in candidates if name in usual), None)

    sides = next((pair for pair in _SIDES if usual.keys() >= set(pair)), None)
    if sides is None and chosen["left"] is None and usual.keys() >= {"winner", "loser"}:
        chosen |= {"left": usual["winner"], "right": usual["loser"], "winner": []}
    elif chosen["winner"] is None and usual.keys() >= set(_FLAGS):
        chosen["winner"] = [usual[name] for name in _FLAGS]
    elif (winner := first(_WINNERS) if chosen["winner"] is None else chosen["winner"]) is not None:
        chosen["winner"] = [winner]
    for role, name in zip(roles[:2], sides or roles[:2], strict=True):
        chosen[role] = usual.get(name) if chosen[role] is None else chosen[role]
    for role in (role for role in roles[:3] if chosen[role] is None):
        raise ValueError(
            f"no {role} column among {listing(header, 20)}; comparisons need left, right and "
            f"winner. Name it with --{role} (in Python, {role}=...)"
        )
    if chosen["annotator"] is None:
        chosen["annotator"] = columns.usual_column(spare, "annotator")
    if chosen["prompt"] is None:
        chosen["prompt"] = first(_PROMPTS)
    return chosen


def _outcomes(
    left: Coded, right: Coded, winner: list[Any], coded: Coder, place: Callable[[int], str]
) -> np.ndarray:
    if not winner:
        return np.where((left.codes < 0) & (right.codes < 0), _BLANK, LEFT).astype(np.int8)
    if len(winner) > 1:
        flags = np.array([_is_set(*flag) for flag in coded(winner)], dtype=np.int8)
        if (several := flags.sum(axis=0) > 1).any():
            raise ValueError(f"{place(int(several.argmax()))} marks more than one outcome")
        return np.where(flags.any(axis=0), flags[0] - flags[2], _BLANK).astype(np.int8)
    codes, values = coded(winner)[0]
    spellings = [text(value).strip(SPACES) for value in values.tolist()]
    words = [_WORDS.get(columns.plain_name(s), _OTHER) if s else _BLANK for s in spellings]
    by_word = np.array([*words, _BLANK], dtype=np.int8)[codes]
    ids = pd.Index([text(item).strip(SPACES) for item in left.values.tolist()])
    position = left.values.get_indexer(values) if ids.has_duplicates else ids.get_indexer(spellings)
    readings = [by_word]
    if (position >= 0).any():  # the column is read one way, since items may be called A and B
        item = np.append(np.where(position < 0, -2, position), -2).astype(np.int32)[codes]
        by_id = (item == left.codes).view(np.int8) - (item == right.codes).view(np.int8)
        rest = (by_id == 0) & (item != left.codes)
        by_id[rest] = np.where(np.isin(by_word[rest], (TIE, _BLANK)), by_word[rest], _OTHER)
        readings.insert(0, by_id)
    outcome = min(readings, key=lambda reading: np.count_nonzero(reading == _OTHER))
    if (unread := outcome == _OTHER).any():
        row = int(unread.argmax())
        raise ValueError(
            f"{place(row)} has the winner {listing([values[codes[row]]])}; write left, right or "
            "tie in every row, or else tie or the id of one of the row's two items"
        )
    return outcome


def _is_set(codes: np.ndarray, values: pd.Index) -> np.ndarray:
    return np.array([neat(v).casefold() in ("1", "true") for v in values.tolist()] + [False])[codes]


def _with_shared_values(parts: list[Coded]) -> list[Coded]:
    if all(part.values.equals(parts[0].values) for part in parts):
        return parts
    if {part.values.inferred_type for part in parts} == {"string", "integer"}:
        parts = [Coded(codes, values.astype(str)) for codes, values in parts]
    values = parts[0].values.append([part.values for part in parts[1:]]).unique()
    return [Coded(recode(codes, values.get_indexer(own)), values) for codes, own in parts]


def _each_blank_apart(codes: np.ndarray) -> np.ndarray:
    """A row with no prompt shares it with no other."""
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes).astype(np.int32)
