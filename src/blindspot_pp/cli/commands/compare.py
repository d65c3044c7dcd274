"""`blindspot-pp compare`: several methods on the same files, side by side."""

from pathlib import Path
from typing import Annotated

from blindspot_pp.cli.job import Job
from blindspot_pp.cli.options import (
    file_option,
    option,
    option_groups,
    split,
)
from blindspot_pp.cli.reading import LabelFiles, Model
from blindspot_pp.notices import listing, printable

_PICTURES = (".png", ".svg", ".pdf")


@option_groups
def command(
    labels: LabelFiles,
    model: Model,
    methods: Annotated[
        list[str] | None,
        option("A,B", "Any of majority, em, auto and bayes. By default, all."),
    ] = None,
    truth: Annotated[
        Path | None,
        file_option("Classes to score against, which no method sees."),
    ] = None,
    output: Annotated[
        Path | None,
        file_option(
            "Write the table as data, a row per method; - is CSV on standard output.",
            "--output",
            "-o",
        ),
    ] = None,
    disagreements: Annotated[
        Path | None, file_option("Write every item with several answers.")
    ] = None,
    plot: Annotated[
        Path | None,
        file_option("Draw the class shares, as .png, .svg or .pdf."),
    ] = None,
) -> None:
    """Show each method's class shares, agreement and time, and its scores against a truth."""
    from blindspot_pp.aggregation.comparison import USUAL_METHODS, compare
    from blindspot_pp.aggregation.methods.table import as_method
    from blindspot_pp.labels.files import check_table_names, write_table
    from blindspot_pp.storage import atomic_write

    chosen = [as_method(name) for name in split(methods) or USUAL_METHODS]
    if plot is not None and plot.suffix.lower() not in _PICTURES:
        raise ValueError(f"cannot draw {plot}; end the name with {', '.join(_PICTURES)}")
    if plot is not None and all(method.name != "bayes" for method in chosen):
        raise ValueError("--plot draws the posterior; add bayes to --methods")
    check_table_names(output, disagreements)
    job = Job.read(labels, model)
    if job.is_several:
        raise ValueError(
            f"compare takes one --question at a time; choose among {listing(job.readings)}"
        )
    ((question, reading),) = job.readings.items()
    comparison = compare(reading.labels, chosen, job.truth(truth), **job.arguments(model)[question])

    if plot is not None:
        from blindspot_pp.report.comparison import plot_comparison

        with atomic_write(plot) as scratch:
            plot_comparison(comparison).savefig(scratch, format=plot.suffix[1:].lower())
    if disagreements is not None:
        write_table(comparison.disagreements.reset_index(), disagreements)
    if output is not None:
        write_table(comparison.table.reset_index(), output)
    if "-" not in (str(output), str(disagreements)):
        print(printable(comparison))
