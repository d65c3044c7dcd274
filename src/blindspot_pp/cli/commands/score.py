"""`blindspot-pp score`: from files of ratings to one score per item."""

from typing import Any

from blindspot_pp.cli import auditing
from blindspot_pp.cli.auditing import AuditFile, By, ItemsFile, Level
from blindspot_pp.cli.job import Job
from blindspot_pp.cli.options import TableOutput, option_groups
from blindspot_pp.cli.reading import LabelFiles, Model
from blindspot_pp.cli.scoring import Extras, rounded
from blindspot_pp.notices import say


@option_groups
def command(
    labels: LabelFiles,
    extras: Extras,
    output: TableOutput = None,
    audit: AuditFile = None,
    by: By = None,
    contrast: auditing.Contrast = None,
    items: ItemsFile = None,
    level: Level = 0.9,
) -> None:
    """Estimate each item's score from ratings, or with --by and an audit each group's mean."""
    import pandas as pd

    from blindspot_pp.labels.files import check_table_names, write_table

    pair = auditing.contrasted(contrast, by)
    if by is not None:
        auditing.require_audit(audit, labels, "--by", scores=True)
    check_table_names(output, extras.annotators_output)
    job = Job.read(labels, Model(), scores=True)
    if job.is_several and any(vars(extras).values()):
        raise ValueError("--annotators-output, --report and --save take one --question at a time")
    groups = job.groups(by, items)
    results = job.score(job.audits(audit, scores=True))

    def table_of(question: str, _: Any) -> pd.DataFrame:
        result = results[question]
        say(f"{question}\n{result}" if job.is_several else result)
        if by is None:
            return result.to_frame(level)
        own = groups[question] if job.is_several else groups
        if pair:
            return result.contrast(own, *pair, level).to_frame().T
        return result.means(own, level).reset_index()

    tables = job.each(table_of)
    if job.is_several:
        table = pd.concat(tables, names=["question"]).reset_index("question")
    else:
        table = job.one_or_all(tables)
        extras.write(job.one_or_all(results), labels.files, level, groups)
    write_table(rounded(table), output)
