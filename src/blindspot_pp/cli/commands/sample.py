"""`blindspot-pp sample`: from files of labels to a sheet of items for a person to check."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from blindspot_pp.cli.auditing import ItemsFile, item_columns
from blindspot_pp.cli.job import Job
from blindspot_pp.cli.options import (
    TableOutput,
    audit_option,
    option,
    option_groups,
    split,
)
from blindspot_pp.cli.reading import LabelFiles, Model
from blindspot_pp.notices import counted, say

if TYPE_CHECKING:
    from blindspot_pp.labels.files import Reading

_USUAL_SIZE = 200


@option_groups
def command(
    labels: LabelFiles,
    model: Model,
    n: Annotated[int | None, option("N", "How many items to draw; by default 200.", "-n")] = None,
    output: TableOutput = None,
    show: Annotated[
        list[str] | None, audit_option("A,B", "Columns to copy to the sheet, such as the text.")
    ] = None,
    items: ItemsFile = None,
    audit: Annotated[
        Path | None, audit_option("FILE", "A filled sheet to extend. The new one takes its place.")
    ] = None,
    scores: Annotated[
        bool, audit_option("", "The labels are ratings, for the command score.", "--scores")
    ] = False,
) -> None:
    """Draw random items to check. Fill in the truth column, and pass the sheet as --audit."""
    import pandas as pd

    from blindspot_pp.aggregation.analysis.agreement import are_scores
    from blindspot_pp.labels.files import check_table_names, write_table

    check_table_names(output)
    shown = [name for name in split(show) if name.casefold() != "item"]
    own = {"truth", "chance", *["question"] * labels.options().wants_several}
    if taken := own & {name.casefold() for name in shown}:
        raise ValueError(f"the sheet has its own column {taken.pop()}; leave it out of --show")
    job = Job.read(labels, model, scores)
    _refuse_filled(output)
    scores = scores or all(are_scores(reading.labels) for reading in job.readings.values())
    earlier = job.audits(audit, scores)
    result = job.one_or_all(job.score(earlier)) if scores else job.fit(model, earlier)

    def sheet_of(question: str, reading: "Reading") -> pd.DataFrame:
        fitted, after = result[question] if job.is_several else result, earlier[question]
        n_left = len(reading.labels.items) - (0 if after is None else len(after))
        with warnings.catch_warnings(action="ignore"):  # the fit has said the same of that sheet
            drawn = fitted.sample(
                min(_USUAL_SIZE, n_left) if n is None else n, seed=model.seed, after=after
            )
        sheet = item_columns(shown, items, labels, reading).loc[drawn.index] if shown else drawn[[]]
        return sheet.assign(truth=drawn.get("truth"), chance=drawn["chance"].astype("float32"))

    sheets = job.each(sheet_of)
    sheet = pd.concat(sheets, names=["question"]) if job.is_several else job.one_or_all(sheets)
    write_table(sheet.reset_index(), output)
    n_drawn = len(sheet) - sum(len(after) for after in earlier.values() if after is not None)
    has_choices = any(reading.labels.choices for reading in job.readings.values())
    answer = "a list such as a|b, or [] for none" if has_choices else "its class"
    answer = "its score" if scores else answer
    say(
        f"drew {counted(n_drawn, 'item')}. Work from the top, giving each {answer} in the truth "
        f"column, and pass the sheet back with --audit {output or 'FILE'}"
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
