"""Decides what the classes are, and which of them each label cell names."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blindspot_pp.labels.checks.scores import as_numbers
from blindspot_pp.labels.checks.spellings import (
    NOT_AVAILABLE,
    SPACES,
    SPREADSHEET_ERRORS,
    UNTICKED,
    ClassFinder,
    folded,
    listed,
    neat,
    number,
    text,
    whole_number,
)
from blindspot_pp.labels.encoding import (
    MAX_CLASSES,
    NAN_TEXT,
    Coded,
    NotClassesError,
    declared_classes,
    encode_labels,
    recode,
)
from blindspot_pp.notices import listing, warn

_MOST_SPELLINGS = 20 * MAX_CLASSES
_TRUTH_VALUES = {"false": "0", "true": "1"}
_SEPARATORS = "|;"  # a comma separates choices too, but is as likely to be part of one


class Given(NamedTuple):
    """The labels as they are spelled, who gave each, and where the user finds it."""

    label: Coded
    annotator: Coded | None
    place: Callable[[int], str]
    unended: tuple[str, ...] = ()


class Rules(NamedTuple):
    """What the user said about the labels. The fields are those of `Options`."""

    classes: Iterable[Any] | None = None
    missing: Iterable[Any] = ()
    multi: bool = False
    separator: str | None = None
    spellings: str = "check"
    keep_types: bool = False
    """Whether text that spells a number stays text, as it does in a frame."""
    scores: bool = False


class Meanings(NamedTuple):
    classes: pd.Index
    choices: list[tuple[int, ...] | None]
    """Per distinct label cell, the positions of the classes that it names, or None for no label."""

    def of(self, cells: np.ndarray) -> Coded:
        """These cells by class, where each names only one."""
        return Coded(
            recode(cells, [held[0] if held else -1 for held in self.choices]), self.classes
        )


@dataclass(frozen=True)
class _Cells:
    """The distinct label cells, each as the spellings that it holds, or None for no label."""

    given: Given
    spellings: list[list[Any] | None]

    def holding(self, spelling: Any) -> list[int]:
        return [cell for cell, held in enumerate(self.spellings) if spelling in (held or ())]

    def refusal(self, spelling: Any, problem: str) -> ValueError:
        return _refusal(self.given, self.holding(spelling)[0], problem)


def read_meanings(given: Given, rules: Rules, notes: list[str]) -> Meanings:
    """Numbers that cannot be classes are kept as numbers, since they may be scores."""
    if rules.classes is not None or rules.multi:
        return _as_classes(given, rules, notes)
    if rules.scores:
        return _as_scores(given, rules, notes) or _as_classes(given, rules, notes)
    try:
        return _as_classes(given, rules, notes)
    except NotClassesError:
        if (found := _as_scores(given, rules, notes)) is None:
            raise
        return found


def _as_scores(given: Given, rules: Rules, notes: list[str]) -> Meanings | None:
    """None unless most labels are numbers."""
    codes, values = given.label
    uses = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    numbers = as_numbers(values, lambda cell: given.place(int(np.argmax(codes == cell))))
    is_number = np.isfinite(numbers)
    if 2 * uses[is_number].sum() <= uses.sum():
        return None
    no_label = {"", *map(neat, rules.missing)}
    for cell in np.flatnonzero(~is_number & (uses > 0)).tolist():
        if (spelling := neat(values[cell])) in no_label:
            continue
        if spelling not in NOT_AVAILABLE:
            problem = "which is not a number; correct it, or name it with --missing"
            raise _refusal(given, cell, problem)
        notes.append(f"read {spelling!r} as no label")
    is_score = is_number & (uses > 0) & ~np.isin(numbers, list(map(number, no_label)))
    scores, position = np.unique(numbers[is_score], return_inverse=True)
    is_whole = (scores % 1 == 0).all() and (np.abs(scores) < 2**53).all()
    held = iter(position.tolist())
    choices = [(next(held),) if one else None for one in is_score.tolist()]
    return Meanings(pd.Index(scores.astype(int) if is_whole else scores), [*choices])


def _as_classes(given: Given, rules: Rules, notes: list[str]) -> Meanings:
    codes, values = given.label
    if len(values) > _MOST_SPELLINGS and not rules.multi:
        encode_labels(values.to_series())  # refuses them as free text
    classes = None if rules.classes is None else declared_classes(rules.classes)
    find = ClassFinder([] if classes is None else classes.tolist())
    n_blank, *uses = np.bincount(codes + 1, minlength=len(values) + 1).tolist()
    cells = _Cells(given, list(_spellings_by_cell(given, uses, find, rules, notes)))
    spellings: Counter[Any] = Counter()
    for held, n_uses in zip(cells.spellings, uses, strict=True):
        spellings.update(dict.fromkeys(held or (), n_uses))
    if not spellings:
        raise ValueError(
            "there are no labels: the rows are all empty or left out, or there are none"
        )

    if classes is None:
        classes, position = _classes_among(spellings, cells, rules)
    else:
        position = {spelling: find(spelling) for spelling in spellings}
        for spelling in (spelling for spelling in spellings if position[spelling] is None):
            raise cells.refusal(
                spelling,
                f"which is not one of the classes ({listing(classes)}); correct it, add it to "
                "--classes, or name it with --missing if it means no label",
            )
    names = [text(value) for value in classes.tolist()]
    if n_blank and len(names) == 1 and folded(names[0]) in UNTICKED:
        warn(
            f"every label is {names[0]!r}, and empty cells count as no label; if they are unticked "
            "boxes, fill them in"
        )
    merged = [f"{s!r} as {names[code]!r}" for s, code in position.items() if text(s) != names[code]]
    if merged:
        notes.append(f"merged spellings: {', '.join(merged[:8] + ['...'] * (len(merged) > 8))}")
    choices = [None if h is None else tuple(position[s] for s in h) for h in cells.spellings]
    return Meanings(classes, choices)


def _spellings_by_cell(
    given: Given, uses: list[int], find: ClassFinder, rules: Rules, notes: list[str]
) -> Iterator[list[Any] | None]:
    values = given.label.values.tolist()
    no_label = {"", *map(neat, rules.missing)}
    separator = rules.separator
    if rules.multi and not separator:
        plain = [v for v in values if isinstance(v, str) and find(v) is None and listed(v) is None]
        separator = next((mark for mark in _SEPARATORS if any(mark in v for v in plain)), None)
        if separator:
            notes.append(f"split the choices at {separator!r}; --separator names another")
    for cell, value in enumerate(values):
        if not uses[cell] or neat(value) in no_label:
            yield None
        elif isinstance(value, tuple) and rules.multi:
            yield list(value)
        elif not isinstance(value, str) or find(value) is not None:
            yield [value]
        elif value.strip() in NAN_TEXT:
            notes.append(f"read {value!r} as no label; --classes can list it")
            yield None
        elif value in SPREADSHEET_ERRORS:
            problem = f"a spreadsheet error; correct it, or pass --missing {value!r}"
            raise _refusal(given, cell, problem)
        elif (choices := listed(value)) is None:
            parts = value.split(separator) if separator else [value]
            yield [part.strip(SPACES) for part in parts if part.strip()]
        elif not all(isinstance(choice, str | int | float) for choice in choices):
            problem = "which is not a class; choose another --question"
            raise NotClassesError(str(_refusal(given, cell, problem)))
        elif not rules.multi:
            problem = "a list of choices; --multi makes each class a yes/no problem"
            problem += "" if choices else f", or --missing {value!r} takes it for no answer"
            raise _refusal(given, cell, problem)
        else:
            yield [choice for choice in choices if text(choice).strip()]


def _refusal(given: Given, cell: int, problem: str) -> ValueError:
    codes, values = given.label
    place = given.place(int(np.argmax(codes == cell)))
    return ValueError(f"{place} has the label {listing([values[cell]])}, {problem}")


def _classes_among(
    spellings: Counter[Any], cells: _Cells, rules: Rules
) -> tuple[pd.Index, dict[Any, Any]]:
    """The sorted classes, and each spelling's position. A class takes its commonest spelling."""
    if not rules.separator:
        _check_not_packed(spellings, cells)
    for last in (cell for cell in cells.given.unended if spellings[cell] == 1):
        if whole := [s for s in spellings if s != last and text(s).startswith(last)]:
            problem = f"which may be {whole[0]!r} cut short; if not, end the file with a line break"
            raise cells.refusal(last, problem)
    groups = _grouped(spellings, rules)
    names: list[Any] = [s.strip(SPACES) if isinstance(s, str) else s for s, *_ in groups.values()]
    numbers = [whole_number(form) for form in groups]
    is_spelled = rules.keep_types and len(set(map(type, names))) == 1
    if not is_spelled and None not in numbers and len(set(numbers)) == len(numbers):
        names = numbers
    elif len(set(map(type, names))) > 1:
        names = list(map(text, names))
    # Each class is given as often as it occurs, up to what shows that it is no free text.
    enough = [min(sum(spellings[s] for s in group), 2 * len(groups)) for group in groups.values()]
    codes, classes = encode_labels(pd.Series(names).astype("category").repeat(enough))
    if rules.spellings == "check":
        for group in groups.values():
            _check_one_class(group, cells)
    positions = zip(groups.values(), codes[np.cumsum(enough) - 1].tolist(), strict=True)
    return classes, {spelling: code for group, code in positions for spelling in group}


def _grouped(spellings: Counter[Any], rules: Rules) -> dict[str, list[Any]]:
    """The spellings of each class, with the commonest first."""
    keep = rules.spellings == "keep"
    forms = {s: text(s).strip() if keep else folded(s) for s in spellings}
    found = set(forms.values())
    mixes_truth_values = not keep and found & {"0", "1"} and found <= {"0", "1", *_TRUTH_VALUES}
    groups = defaultdict(list)
    for spelling in sorted(spellings, key=lambda s: (-spellings[s], text(s).swapcase())):
        form = forms[spelling]
        groups[_TRUTH_VALUES.get(form, form) if mixes_truth_values else form].append(spelling)
    return groups


def _check_not_packed(spellings: Counter[Any], cells: _Cells) -> None:
    """Refuse a label such as `a|b`, if its parts are labels too or come in two orders."""
    alone = set(map(folded, spellings))
    for separator in f"{_SEPARATORS},":
        orders: dict[frozenset[str], list[str]] = {}
        for spelling in (s for s in spellings if isinstance(s, str) and separator in neat(s)):
            parts = [folded(part) for part in spelling.split(separator)]
            if orders.setdefault(frozenset(parts), parts) != parts or alone.issuperset(parts):
                raise cells.refusal(
                    spelling,
                    f"which may be several choices; split them with --separator {separator!r}, or "
                    "list the classes with --classes",
                )


def _check_one_class(group: list[Any], cells: _Cells) -> None:
    """People differ in their habits, but one who writes both `a` and `A` may mean two things."""
    forms = list(dict.fromkeys(map(neat, group)))
    if len(forms) < 2:
        return
    given = cells.given
    annotator = given.annotator
    form_of: dict[int, str] = {}
    for form in forms:
        holding = [cell for s in group if neat(s) == form for cell in cells.holding(s)]
        rows = np.flatnonzero(np.isin(given.label.codes, holding))
        users, first = np.unique(annotator.codes[rows] if annotator else [0], return_index=True)
        for user, row in zip(users.tolist(), rows[first].tolist(), strict=True):
            if user >= 0 and form_of.setdefault(user, form) != form:
                who = f"the annotator {listing([annotator.values[user]])}" if annotator else "it"
                raise ValueError(
                    f"{given.place(row)} has {form!r}, and {who} also uses {form_of[user]!r}, "
                    "so they may be two classes; pass --spellings merge if they are one, or "
                    "--spellings keep if they are two, or list the classes with --classes"
                )
