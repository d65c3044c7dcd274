"""`blindspot-pp aggregate`: from files of labels to one answer per item."""

import dataclasses
import importlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import typer

from blindspot_pp.cli import auditing
from blindspot_pp.cli.auditing import AuditFile, Level
from blindspot_pp.cli.job import Job
from blindspot_pp.cli.options import (
    MethodName,
    TableOutput,
    audit_option,
    file_option,
    option,
    option_groups,
)
from blindspot_pp.cli.reading import LabelFiles, Model
from blindspot_pp.notices import say


@option_groups
def command(
    labels: LabelFiles,
    model: Model,
    method: MethodName = "auto",
    audit: AuditFile = None,
    accept: Annotated[
        float | None,
        audit_option(
            "ERROR", "Add a column accepted: answers of which at most this share is wrong."
        ),
    ] = None,
    level: Level = 0.9,
    max_iter: Annotated[int | None, typer.Option(help="The most iterations to run.")] = None,
    tol: Annotated[
        float | None, typer.Option(help="The gain at which to stop; 0 never does.")
    ] = None,
    output: TableOutput = None,
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    annotators_output: Annotated[
        Path | None, file_option("Also write each annotator's accuracy.")
    ] = None,
    save: Annotated[Path | None, file_option("Also save the result, for --history.")] = None,
    scheduler: Annotated[
        str | None,
        option(
            "ADDRESS",
            "Fit a Parquet folder on this Dask cluster, and write a Parquet folder to -o. "
            "local starts a cluster on this machine.",
        ),
    ] = None,
) -> None:
    """Estimate each item's true class. The columns are item, label, confidence and tie."""
    if accept is not None:
        auditing.require_audit(audit, labels, "--accept")
    if scheduler is not None:
        if output is None or save or annotators_output or accept is not None:
            raise ValueError("--scheduler needs -o FOLDER, and gives no other output or --accept")
        from blindspot_pp.cli.cluster import aggregate_folder

        chosen = _method(method, max_iter=max_iter, tol=tol)
        spread = aggregate_folder(scheduler, labels, model, chosen, audit, output, proba)
        say(_outcome(spread, chosen.name))
        return
    from blindspot_pp.labels.files import check_table_names, write_table

    check_table_names(output, annotators_output)
    with ThreadPoolExecutor(1) as pool:  # loading JAX takes as long as reading a large file
        pool.submit(importlib.import_module, "jax")
        job = Job.read(labels, model)
    chosen = _method(method, max_iter=max_iter, tol=tol)
    result = job.fit(model, job.audits(audit), chosen)
    say(_outcome(result, chosen.name))
    answers = result.to_frame(proba=proba)
    if accept is not None:
        answers["accepted"] = result.accept(accept, level).to_numpy()
        say(
            f"accepted {answers['accepted'].sum():,} of {len(answers):,}: at most "
            f"{100 * accept:.3g}% of them are wrong, with {100 * level:.3g}% confidence"
        )
    if save is not None:
        result.save(save)
    if annotators_output is not None:
        write_table(result.annotators.reset_index(), annotators_output)
    write_table(answers, output)


def _method(name: str, **settings: float | None) -> Any:
    from blindspot_pp.aggregation.methods.table import as_method

    method: Any = as_method(name)
    given = {setting: value for setting, value in settings.items() if value is not None}
    if not all(hasattr(method, setting) for setting in given):
        raise ValueError(f"--max-iter and --tol do not apply to --method {name}")
    return dataclasses.replace(method, **given) if given else method


def _outcome(result: Any, method: str) -> str:
    status = "converged" if result.converged else "did not converge"
    outcome = f"{method}: {status}" + (
        f" after {result.n_iter} iterations" if result.n_iter else ""
    )
    setting = getattr(result, "setting", None)  # with several choices, each class has its own
    if setting is not None and setting.safe is not None:
        outcome += f", constrained with the safe class {setting.classes.tolist()[setting.safe]!r}"
    return outcome
