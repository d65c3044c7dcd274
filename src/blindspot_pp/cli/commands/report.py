"""`blindspot-pp report`: from files of labels to one HTML page."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from blindspot_pp.cli import auditing
from blindspot_pp.cli.auditing import AuditFile, By, ItemsFile, Level
from blindspot_pp.cli.job import Job
from blindspot_pp.cli.options import (
    MethodName,
    audit_option,
    file_option,
    named,
    option,
    option_groups,
)
from blindspot_pp.cli.reading import LabelFiles, Model
from blindspot_pp.notices import say


@option_groups
def command(
    labels: LabelFiles,
    model: Model,
    output: Annotated[
        Path | None,
        file_option("The page to write, instead of standard output.", "--output", "-o"),
    ] = None,
    method: MethodName = "auto",
    audit: AuditFile = None,
    accept: Annotated[
        float | None,
        audit_option("ERROR", "The bound on accepted answers' error; by default 0.05."),
    ] = None,
    by: By = None,
    items: ItemsFile = None,
    level: Level = 0.9,
    truth: Annotated[
        Path | None,
        file_option("True classes to score against. The fit never sees them."),
    ] = None,
    title: Annotated[
        str | None, option("TEXT", "The heading; by default, the files' names.")
    ] = None,
) -> None:
    """Write one offline page: what is accepted, what to review, which annotators to look at."""
    from blindspot_pp.aggregation.methods.table import as_method
    from blindspot_pp.labels.files import write_out
    from blindspot_pp.notices import BlindspotWarning
    from blindspot_pp.report import html_report, write_report

    chosen = as_method(method)
    if accept is not None or by is not None:
        auditing.require_audit(audit, labels, "--by" if accept is None else "--accept")
    job = Job.read(labels, model)
    known, groups = job.truth(truth), job.groups(by, items)
    with warnings.catch_warnings(record=True) as caught:
        result = job.fit(model, job.audits(audit), chosen)
    for warning in caught:
        warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)

    # Whoever is sent the page does not see the terminal.
    notes = [str(warning.message) for warning in caught if warning.category is BlindspotWarning]
    options: dict[str, Any] = {
        "title": title or f"Labels in {named(labels.files)}",
        "notes": notes,
        "by": groups,
        "level": level,
        "sample_command": auditing.sample_command(labels),
    }
    if accept is not None:
        options["error"] = accept
    if output is None or str(output) == "-":
        page = html_report(result, known, **options)
        write_out(lambda stream: stream.write(page.encode()))
    else:
        write_report(result, output, known, **options)
    say(result)
