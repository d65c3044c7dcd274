"""The options that the commands of an audit share."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from blindspot_pp.cli.options import audit_option, split
from blindspot_pp.cli.reading import LabelFiles
from blindspot_pp.labels.files.options import Options
from blindspot_pp.notices import say

if TYPE_CHECKING:
    import pandas as pd

    from blindspot_pp.labels import Labels
    from blindspot_pp.labels.files import Reading


AuditFile = Annotated[
    Path | None, audit_option("FILE", "The sheet from sample, with its truth column filled in.")
]
Level = Annotated[float, audit_option("SHARE", "The confidence level of intervals and bounds.")]
By = Annotated[
    str | None, audit_option("COLUMN", "The column with each item's group, such as its system.")
]
Contrast = Annotated[
    list[str] | None, audit_option("A,B", "Give the difference instead: group A minus group B.")
]
ItemsFile = Annotated[
    Path | None,
    audit_option(
        "FILE", "A table of items that has the named columns, if the labels' file lacks them."
    ),
]


def audit_in(path: Any, labels: "Labels", scores: bool = False) -> "pd.DataFrame | None":
    if path is None:
        return None
    from blindspot_pp.labels.files import read_audit

    audit = read_audit(path, labels, scores)
    say(f"  audited items from {path}: {len(audit):,}")
    return audit


def require_audit(audit: Path | None, files: LabelFiles, what: str, scores: bool = False) -> None:
    if audit is None:
        raise ValueError(
            f"{what} needs an audit, since agreement cannot show a mistake that annotators share. "
            f"Run {sample_command(files)}{' --scores' * scores}, fill in its truth column, and add "
            "--audit check.xlsx"
        )


def contrasted(contrast: list[str] | None, by: str | None) -> list[str]:
    """The two groups of `--contrast`, or none."""
    if (pair := split(contrast)) and (by is None or len(pair) != 2):
        raise ValueError("--contrast takes two groups of the column --by, as in --contrast A,B")
    return pair


def item_columns(
    names: Sequence[str], items: Path | None, files: LabelFiles, reading: "Reading"
) -> "pd.DataFrame":
    import pandas as pd

    from blindspot_pp.labels.files import read_item_columns

    options, labels = files.options(), reading.labels
    if items is None and set(names) <= set(reading.groups):
        return pd.DataFrame({name: reading.groups[name] for name in names}).reindex(labels.items)
    if items is not None:
        return read_item_columns([items], names, labels, Options(item=options.item))
    if any(str(path) == "-" for path in files.files):
        raise ValueError("standard input can be read only once; give the columns in --items FILE")
    return read_item_columns(files.files, names, labels, options)


def sample_command(files: LabelFiles) -> str:
    """The command that draws a sample from these files, read in the same way."""
    words = ["blindspot-pp", "sample", *(path.name for path in files.files)]
    defaults = vars(LabelFiles(files.files))
    for name, value in vars(files).items():
        if (value or None) != (defaults[name] or None):
            for one in value if isinstance(value, list) else [value]:
                words += [f"--{name}"] if one is True else [f"--{name}", one]
    return shlex.join([*words, "-n", "200", "-o", "check.xlsx"])
