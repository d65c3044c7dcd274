"""Decides which class each spelling of a label stands for."""

import ast
import json
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blindspot_pp.labels.encoding import MAX_CLASSES, declared_classes, encode_labels
from blindspot_pp.labels.files.answers import Answers
from blindspot_pp.labels.files.cells import SPACES, SPREADSHEET_ERRORS, text
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.notices import listing

# 007 and 2E1 are codes, and 1,000 is not 1.
_WHOLE_NUMBER = re.compile(
    r"[+-]?(0|[1-9]\d{0,17})(\.0*|,00?|\.\d+[eE][+-]?\d{1,2}|[eE][+-]\d{1,2})?", re.ASCII
)
_SEPARATORS = "|;,"
_MOST_SPELLINGS = 20 * MAX_CLASSES


class Meanings(NamedTuple):
    """What the distinct label cells mean."""

    classes: pd.Index
    choices: list[tuple[int, ...] | None]
    """Per distinct cell, the positions of the classes it names. None is no label."""
    merged: list[str]


def whole_number(spelling: str) -> int | None:
    spelling = spelling.replace("\N{MINUS SIGN}", "-")
    if not _WHOLE_NUMBER.fullmatch(spelling):
        return None
    number = Decimal(spelling.replace(",", "."))
    return int(number) if number == int(number) and abs(number) < 2**63 else None


def neat(value: Any) -> str:
    """A label less what cannot make it another class: spacing, and how a number is written."""
    spelling = " ".join(unicodedata.normalize("NFC", text(value)).split())
    return spelling if (number := whole_number(spelling)) is None else str(number)


def folded(value: Any) -> str:
    """A label less what probably does not: letter case, and the width of its characters."""
    return neat(unicodedata.normalize("NFKC", text(value))).casefold()


class ClassFinder:
    """Finds a spelling among known classes, as closely as it matches just one of them."""

    def __init__(self, classes: Iterable[Hashable]) -> None:
        self._levels = [(form, defaultdict(list)) for form in (text, neat, folded)]
        for position, value in enumerate(classes):
            for form, positions in self._levels:
                positions[form(value)].append(position)

    def __call__(self, spelling: Any) -> int | None:
        for form, positions in self._levels:
            if found := positions.get(form(spelling)):
                return found[0] if len(found) == 1 else None
        return None


def read_meanings(answers: Answers, options: Options) -> Meanings:
    codes, values = answers.label
    multi = options.multi or options.separator is not None
    if len(values) > _MOST_SPELLINGS and not multi:
        encode_labels(values.to_series())  # refuses them as free text
    uses = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    declared = options.classes if options.classes is not None else answers.classes
    classes = None if declared is None else declared_classes(declared)
    find = ClassFinder([] if classes is None else classes.tolist())
    no_label = {neat(value) for value in several(options.missing)}

    def refuse(cell: int, problem: str) -> ValueError:
        place = answers.place(int(np.argmax(codes == cell)))
        return ValueError(f"{place} has the label {listing([values[cell]])}, {problem}")

    cells: list[list[Any] | None] = []
    for cell, value in enumerate(values.tolist()):
        if not uses[cell] or neat(value) in no_label:
            cells.append(None)
        elif not isinstance(value, str) or find(value) is not None:
            cells.append([value])
        elif value in SPREADSHEET_ERRORS:
            raise refuse(cell, f"a spreadsheet error; correct it, or pass --missing {value!r}")
        elif (listed := _listed(value)) is None:
            parts = value.split(options.separator) if options.separator else [value]
            cells.append([part.strip(SPACES) for part in parts if part.strip()])
        elif not all(isinstance(choice, str | int | float) for choice in listed):
            raise refuse(cell, "which is not a class; choose a --question that has classes")
        elif not multi:
            raise refuse(cell, "a list of choices; --multi makes each class a yes/no problem")
        else:
            cells.append([choice for choice in listed if text(choice).strip()])

    spellings: Counter[Any] = Counter()
    for choices, n_uses in zip(cells, uses.tolist(), strict=True):
        for choice in choices or ():
            spellings[choice] += n_uses
    if not spellings:
        raise ValueError("there are no labels: every row is empty or left out")

    def cells_with(spelling: Any) -> list[int]:
        return [cell for cell, choices in enumerate(cells) if spelling in (choices or ())]

    if classes is None:
        if options.separator is None and (packed := _packed_choices(spellings)):
            raise refuse(
                cells_with(packed[0])[0],
                f"which may be several choices; split them with --separator {packed[1]!r}, or "
                "list the classes with --classes",
            )
        groups = _group(spellings, options)
        if options.spellings == "check":
            for group in groups:
                _check_one_class(
                    answers,
                    {spelling: cells_with(spelling) for spelling in group}
                    if len(group) > 1
                    else {},
                )
        classes, position = _name_classes(groups)
    else:
        position = {spelling: find(spelling) for spelling in spellings}
        for spelling in (spelling for spelling, found in position.items() if found is None):
            raise refuse(
                cells_with(spelling)[0],
                f"which is not one of the classes ({listing(classes)}); correct it, add it to "
                "--classes, or name it with --missing if it means no label",
            )
    merged = [
        f"{spelling!r} as {text(classes[code])!r}"
        for spelling, code in position.items()
        if text(spelling) != text(classes[code : code + 1].tolist()[0])
    ]
    found = [None if cell is None else tuple(position[choice] for choice in cell) for cell in cells]
    return Meanings(classes, found, merged)


def _listed(cell: str) -> list[Any] | None:
    """The choices in a cell that holds a list as JSON or Python writes it."""
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
    for parse in json.loads, ast.literal_eval:
        try:
            with warnings.catch_warnings(action="ignore"):
                value = parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return list(value) if isinstance(value, list | set) else [value]
    return None


def _packed_choices(spellings: Counter[Any]) -> tuple[str, str] | None:
    """A label such as `a|b` whose parts are classes or come in two orders, and its separator."""
    if len(spellings) > _MOST_SPELLINGS:
        return None
    for separator in _SEPARATORS:
        seen = {frozenset([folded(spelling)]) for spelling in spellings}
        orders: dict[frozenset[str], list[str]] = {}
        for spelling in (s for s in spellings if isinstance(s, str) and separator in s):
            parts = [folded(part) for part in spelling.split(separator)]
            reordered = orders.setdefault(frozenset(parts), parts) != parts
            is_number = re.fullmatch(r"-?\d+,\d+", spelling) and whole_number(spelling) is not None
            if not is_number and (reordered or all(frozenset([p]) in seen for p in parts)):
                return spelling, separator
    return None


def _group(spellings: Counter[Any], options: Options) -> list[list[Any]]:
    """The spellings of each class, with the commonest first."""
    form = (lambda s: text(s).strip()) if options.spellings == "keep" else folded
    groups = defaultdict(list)
    for spelling in sorted(spellings, key=lambda s: (-spellings[s], text(s).swapcase())):
        groups[form(spelling)].append(spelling)
    return list(groups.values())


def _check_one_class(answers: Answers, cells: dict[Any, list[int]]) -> None:
    """People differ in their habits, but one who writes both `a` and `A` may mean two things."""
    by_form = defaultdict(list)
    for spelling, found in cells.items():
        by_form[neat(spelling)] += found
    if len(by_form) < 2:
        return
    annotator = answers.annotator
    user_of: dict[int, str] = {}
    for form, found in by_form.items():
        rows = np.flatnonzero(np.isin(answers.label.codes, found))
        users, first = np.unique(annotator.codes[rows] if annotator else rows[:1] * 0, True)
        for user, row in zip(users.tolist(), rows[first].tolist(), strict=True):
            if user >= 0 and user_of.setdefault(user, form) != form:
                who = f"the annotator {listing([annotator.values[user]])}" if annotator else "it"
                raise ValueError(
                    f"{answers.place(row)} has {form!r}, and {who} also uses {user_of[user]!r}, "
                    "so they may be two classes; pass --spellings merge if they are one, or "
                    "--spellings keep if they are two, or list the classes with --classes"
                )


def _name_classes(groups: Sequence[list[Any]]) -> tuple[pd.Index, dict[Any, Any]]:
    """The sorted classes, and each spelling's position. Whole numbers become integers."""
    names = [group[0].strip(SPACES) if isinstance(group[0], str) else group[0] for group in groups]
    numbers = [whole_number(folded(name)) for name in names]
    if None not in numbers and len(set(numbers)) == len(numbers):
        names = numbers
    elif len(set(map(type, names))) > 1:
        names = list(map(text, names))
    # Each class is given twice, since whether they repeat is judged on the rows.
    codes, classes = encode_labels(pd.Series(names * 2))
    return classes, {
        spelling: int(codes[i]) for i, group in enumerate(groups) for spelling in group
    }
