"""`blindspot-pp rank`: from files of pairwise comparisons to a leaderboard."""

from pathlib import Path
from typing import Annotated

import typer

from blindspot_pp.cli.options import (
    Delimiter,
    Encoding,
    SheetName,
    TableOutput,
    column_option,
    file_option,
    option,
    option_groups,
)
from blindspot_pp.cli.scoring import Extras, rounded
from blindspot_pp.notices import say

_NEXT_PAIRS = 100


@option_groups
def command(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Tables with a row per comparison; - is standard input."
        ),
    ],
    extras: Extras,
    output: TableOutput = None,
    next_output: Annotated[
        Path | None, file_option("Also write the pairs most worth comparing next.")
    ] = None,
    level: Annotated[float, option("SHARE", "The intervals' level.")] = 0.9,
    left: Annotated[str | None, column_option("NAME", "The item shown first.")] = None,
    right: Annotated[str | None, column_option("NAME", "The item shown second.")] = None,
    winner: Annotated[
        str | None, column_option("NAME", "left, right or tie, or the winner's id.")
    ] = None,
    annotator: Annotated[str | None, column_option("NAME", "Who compared them.")] = None,
    prompt: Annotated[str | None, column_option("NAME", "What they were compared on.")] = None,
    sheet: SheetName = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
) -> None:
    """Rank items from pairwise comparisons, with intervals for their scores and ranks."""
    from blindspot_pp.labels.files import check_table_names, read_comparisons, write_table
    from blindspot_pp.scales import rank

    check_table_names(output, extras.annotators_output, next_output)
    columns = {"left": left, "right": right, "winner": winner, "annotator": annotator}
    comparisons = read_comparisons(
        files, sheet=sheet, encoding=encoding, delimiter=delimiter, prompt=prompt, **columns
    )
    result = rank(comparisons)
    table = result.to_frame(level)
    say("\n".join([*comparisons.notes, repr(result)]))
    extras.write(result, files, level)
    if next_output is not None:
        write_table(result.suggest(_NEXT_PAIRS).round({"gain": 6}), next_output)
    write_table(rounded(table), output)
