"""`blindspot-pp shares`: from files of labels and an audit to class shares with intervals."""

from blindspot_pp.cli import auditing
from blindspot_pp.cli.auditing import AuditFile, By, ItemsFile, Level
from blindspot_pp.cli.job import Job
from blindspot_pp.cli.options import TableOutput, option_groups
from blindspot_pp.cli.reading import LabelFiles, Model


@option_groups
def command(
    labels: LabelFiles,
    model: Model,
    audit: AuditFile = None,
    by: By = None,
    contrast: auditing.Contrast = None,
    items: ItemsFile = None,
    level: Level = 0.9,
    output: TableOutput = None,
) -> None:
    """Estimate each class's share from an audit. The columns are class, estimate, low and high."""
    from blindspot_pp.labels.files import check_table_names, write_table

    auditing.require_audit(audit, labels, "shares")
    pair = auditing.contrasted(contrast, by)
    check_table_names(output)
    job = Job.read(labels, model)
    groups = job.groups(by, items)
    result = job.fit(model, job.audits(audit))
    table = (
        result.contrast(groups, pair[0], pair[1], level) if pair else result.shares(groups, level)
    )
    write_table(table.round(6).reset_index(), output)
