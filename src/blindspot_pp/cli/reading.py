"""The options that commands share: which files to read and how, and what to fit to them."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blindspot_pp.cli.options import Delimiter, Encoding, SheetName, column_option, option, split
from blindspot_pp.labels.files.options import Options, Repeats, Spellings
from blindspot_pp.notices import say

if TYPE_CHECKING:
    from blindspot_pp.labels.files import Reading


_values = functools.partial(option, panel="Labels")
_model = functools.partial(option, panel="Model")


@dataclass(frozen=True)
class LabelFiles:
    """The files of labels, and the fields of `Options` as they are typed."""

    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="CSV, TSV, JSON, JSON Lines, Parquet or xlsx, gzipped or not; - is standard input."
            " Several files, or those in a folder, are read as one set.",
        ),
    ]
    format: Annotated[
        str | None,
        column_option(
            "NAME",
            "long, wide, grouped, counts, snorkel, mace, get-another-label, or a platform: mturk, "
            "toloka, appen, zooniverse, label-studio, prodigy, argilla, sagemaker or inspect. By "
            "default, what the columns prove.",
        ),
    ] = None
    item: Annotated[
        list[str] | None, column_option("A,B", "The column(s) that identify an item.")
    ] = None
    annotator: Annotated[
        list[str] | None,
        column_option("A,B", "The annotator column; in a wide table, the annotators' columns."),
    ] = None
    label: Annotated[str | None, column_option("NAME", "The label column.")] = None
    question: Annotated[
        list[str] | None,
        column_option("NAME", "The question to read. Repeat it for several, or say all."),
    ] = None
    weights: Annotated[str | None, column_option("NAME", "The column that counts each row.")] = None
    pooled: Annotated[bool, column_option(None, "Treat all labels as one source.", "--pooled")] = (
        False
    )
    classes: Annotated[list[str] | None, _values("A,B", "Every class, in order.")] = None
    missing: Annotated[list[str] | None, _values("A,B", "Values that mean no label.")] = None
    multi: Annotated[bool, _values(None, "An answer may list several choices.", "--multi")] = False
    separator: Annotated[
        str | None, _values("TEXT", "What separates the choices in a cell. Implies --multi.")
    ] = None
    spellings: Annotated[
        Spellings,
        _values(
            None, "Labels like Yes. and yes: check merges them unless one annotator uses both."
        ),
    ] = "check"
    repeats: Annotated[
        Repeats, _values(None, "An annotator's repeated labels on an item: keep all, or the last.")
    ] = "keep"
    sheet: SheetName = None
    encoding: Encoding = None
    delimiter: Delimiter = None

    def options(self) -> Options:
        values = {name: value for name, value in vars(self).items() if name != "files"}
        for name in "item", "annotator", "classes", "missing":
            values[name] = split(values[name]) or None
        if self.question is not None and len(self.question) < 2:
            values["question"] = next(iter(self.question), None)
        if "" in (self.missing or ()):
            values["missing"] = ["", *(values["missing"] or ())]
        classes = values["classes"] or ()
        if classes and all(c.removeprefix("-").isdecimal() and str(int(c)) == c for c in classes):
            values["classes"] = list(map(int, classes))
        return Options(**values)


@dataclass(frozen=True)
class Model:
    """The arguments of `aggregate`, other than the method, as they are typed."""

    constrained: Annotated[
        bool,
        _model(None, "A safe item never gets another label. For exact feedback.", "--constrained"),
    ] = False
    exact: Annotated[
        list[str] | None, _model("A,B", "Hold the constraint for only these annotators.")
    ] = None
    safe: Annotated[str | None, _model("CLASS", "The constraint's safe class, if not 0.")] = None
    prior: Annotated[list[str] | None, _model("A=0.7,B=0.3", "Class shares to hold fixed.")] = None
    gold: Annotated[
        Path | None, _model("FILE", "Known classes, in the columns item and truth.")
    ] = None
    export_gold: Annotated[
        bool, _model(None, "Use the known classes that a Toloka or Label Studio export holds.")
    ] = True
    history: Annotated[
        Path | None,
        _model("FILE", "A saved result, or a table of annotator, accuracy and optionally count."),
    ] = None
    features: Annotated[
        Path | None, _model("FILE", "A row per item: its id, and numbers, categories or text.")
    ] = None
    predictions: Annotated[
        Path | None, _model("FILE", "A row per item: its id, and a model's chance of each class.")
    ] = None
    seed: Annotated[int, _model("N", "Fixes any random draws.")] = 0

    def arguments(self, reading: "Reading") -> dict[str, Any]:
        """Keywords for `aggregate`, in the ids and classes of the labels that were read."""
        from blindspot_pp.labels.files import find_classes, find_ids

        labels = reading.labels
        if self.safe is not None and not (self.constrained or self.exact):
            raise ValueError("--safe names the constraint's safe class; add --constrained")
        return {
            "constrained": find_ids(split(self.exact), labels.annotators) or self.constrained,
            "safe": 0 if self.safe is None else find_classes([self.safe], labels.classes)[0],
            "prior": self._prior(reading),
            "gold": self._gold(reading),
            "history": self._history(reading),
            "seed": self.seed,
        }

    def _prior(self, reading: "Reading") -> Any:
        from blindspot_pp.labels.files import find_classes

        if not (parts := [part.rpartition("=") for part in split(self.prior)]):
            return None
        try:
            shares = [float(share) for *_, share in parts]
        except ValueError:
            raise ValueError(
                f"--prior takes shares such as a=0.7,b=0.3; got {','.join(self.prior or ())!r}"
            ) from None
        if not any(name for name, *_ in parts):
            return shares
        classes = find_classes([name for name, *_ in parts], reading.labels.classes)
        return dict(zip(classes, shares, strict=True))

    def _gold(self, reading: "Reading") -> Any:
        from blindspot_pp.labels.files import read_truth

        gold = reading.gold if self.export_gold else None
        if gold is not None:
            say(f"  gold labels from the export: {len(gold):,}; --no-export-gold ignores them")
        if self.gold is None:
            return gold
        given = read_truth(self.gold, reading.labels)
        say(f"  gold labels from {self.gold}: {len(given):,}")
        return given if gold is None else dict(gold.items()) | dict(given.items())

    def _history(self, reading: "Reading") -> Any:
        if self.history is None:
            return None
        from blindspot_pp.labels.files import read_annotators
        from blindspot_pp.labels.files.writing import names_a_table
        from blindspot_pp.loading import load

        if names_a_table(self.history):
            return read_annotators(self.history, reading.labels)
        return load(self.history)
