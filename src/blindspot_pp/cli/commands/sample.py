"""`blindspot-pp sample`: from files of labels to a sheet of items for a person to check."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from blindspot_pp.cli.auditing import ItemsFile, audit_in, audit_option, item_columns
from blindspot_pp.cli.reading import LabelFiles, Model, option_groups, split
from blindspot_pp.notices import counted, say

_USUAL_SIZE = 200


@option_groups
def command(
    labels: LabelFiles,
    model: Model,
    n: Annotated[
        int | None, typer.Option("-n", metavar="N", help="How many items to draw; by default 200.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="An .xlsx or .csv file, instead of CSV on standard output.",
        ),
    ] = None,
    show: Annotated[
        list[str] | None, audit_option("A,B", "Columns to copy to the sheet, such as the text.")
    ] = None,
    items: ItemsFile = None,
    audit: Annotated[
        Path | None, audit_option("FILE", "A filled sheet to extend. The new one takes its place.")
    ] = None,
) -> None:
    """Draw random items to check. Fill in the truth column, and pass the sheet as --audit."""
    from blindspot_pp.aggregation.api import aggregate
    from blindspot_pp.labels.files import check_table_names, write_table

    check_table_names(output)
    shown = [name for name in split(show) if name.casefold() != "item"]
    if taken := {"truth", "chance"} & {name.casefold() for name in shown}:
        raise ValueError(f"the sheet has its own column {taken.pop()}; leave it out of --show")
    reading = labels.read()
    data = reading.labels
    _refuse_filled(output)
    described = item_columns(shown, items, labels, data) if shown else None
    earlier = audit_in(audit, data)
    result = aggregate(data, audit=earlier, **model.arguments(reading))
    n_left = len(data.items) - (0 if earlier is None else len(earlier))
    n = min(_USUAL_SIZE, n_left) if n is None else n
    with warnings.catch_warnings(action="ignore"):  # the fit has said the same of that sheet
        drawn = result.sample(n, seed=model.seed, after=earlier)

    sheet = drawn[[]] if described is None else described.loc[drawn.index]
    sheet = sheet.assign(truth=drawn.get("truth"), chance=drawn["chance"].astype("float32"))
    write_table(sheet.reset_index(), output)
    answer = "a list such as a|b, or [] for none" if data.choices else "its class"
    say(
        f"drew {counted(n, 'item')}. Work from the top, giving each {answer} in the truth column, "
        f"and pass the sheet back with --audit {output or 'FILE'}"
    )


def _refuse_filled(output: Path | None) -> None:
    """Running the command again must not wipe out a person's work."""
    from blindspot_pp.labels.files import read_table

    if output is None or not output.is_file():
        return
    is_filled = False
    with suppress(ValueError):
        table = read_table(output).rename(columns=str.casefold)
        is_filled = "truth" in table and table["truth"].notna().to_numpy().any()
    if is_filled:
        raise ValueError(f"{output} holds answers already; write to another file")
