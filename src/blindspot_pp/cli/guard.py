"""The one rule for every command: no output may replace an input, or another output."""

import functools
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

OUTPUTS = (
    "output",
    "annotators_output",
    "disagreements",
    "save",
    "plot",
    "report",
    "next_output",
    "map_file",
)
"""The parameters that name what a command writes. Any other path is taken for an input."""


def guarded(command: Callable[..., None], writes_folder: bool) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**values: Any) -> None:
        inputs: list[Path] = []
        outputs: list[Path] = []
        for name, value in values.items():
            paths = [
                v for v in (value if isinstance(value, list) else [value]) if isinstance(v, Path)
            ]
            (outputs if name in OUTPUTS else inputs).extend(paths)
        check_outputs(outputs, inputs)
        if not (writes_folder or values.get("scheduler")):
            for path in outputs:
                if path.is_dir() or not path.resolve().parent.is_dir():
                    raise ValueError(f"cannot write {path}: name a file in a folder that exists")
        command(**values)

    return run


def check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    """Files are compared by what they are, so that no link or redirection hides an overlap."""
    taken = {_identity(path, sys.stdin): path for path in inputs}
    if (source := taken.get(_identity(Path("-"), sys.stdout) or "")) is not None:
        raise ValueError(f"standard output goes to the input {source}; send it to another file")
    for path in (path for path in outputs if str(path) != "-"):
        if (identity := _identity(path, sys.stdout)) is None:
            continue
        if identity in taken:
            raise ValueError(f"{path} is also an input or another output; write to another file")
        for folder in path.expanduser().resolve().parents:
            if (source := taken.get(_identity(folder, None))) in inputs:
                raise ValueError(f"{path} is inside the input {source}; write it elsewhere")
        taken[identity] = path


def _identity(path: Path, stream: Any) -> object:
    """What a file or folder is known by, or None for a pipe or a terminal."""
    is_stream = str(path) == "-"
    with suppress(OSError, ValueError, AttributeError):
        found = os.fstat(stream.fileno()) if is_stream else path.expanduser().stat()
        is_stored = stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)
        return (found.st_dev, found.st_ino) if is_stored else None
    return None if is_stream else path.expanduser().resolve()
