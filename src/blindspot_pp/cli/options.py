"""How options are declared, and those that several commands have."""

import csv
import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def option(metavar: str | None, help: str, *names: str, panel: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel)


file_option = functools.partial(option, "FILE")
column_option = functools.partial(option, panel="Columns")
audit_option = functools.partial(option, panel="Audit")
_reading = functools.partial(option, panel="File")

MethodName = Annotated[str, option("NAME", "auto, em, bayes or majority.")]
SheetName = Annotated[str | None, _reading("NAME", "The sheet of a workbook.")]
Encoding = Annotated[
    str | None, _reading("NAME", "Such as cp1251, for text that is not Unicode or Windows-1252.")
]
Delimiter = Annotated[str | None, _reading("CHAR", "The character between cells, or tab.")]
TableOutput = Annotated[
    Path | None,
    file_option(
        "A .csv, .tsv, .jsonl, .parquet or .xlsx file, instead of CSV on standard output.",
        "--output",
        "-o",
    ),
]


def option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass, whose fields Typer sees as the command's own parameters."""
    signature = inspect.signature(command)
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if dataclasses.is_dataclass(parameter.annotation)
    }

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(*(values.pop(field.name) for field in dataclasses.fields(group)))
        command(**values)

    parameters = [
        part.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, own in signature.parameters.items()
        for part in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [own]
        )
    ]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def split(values: list[str] | None) -> list[str]:
    """An option's values, given with commas or by repeating it. Quotes protect a comma."""
    rows = csv.reader(values or (), skipinitialspace=True)
    return [value for row in rows for value in row]


def named(files: list[Path]) -> str:
    """The files, for a page's title."""
    return ", ".join(path.name for path in files if str(path) != "-") or "standard input"
