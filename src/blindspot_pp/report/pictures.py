"""Saving a plot under a name that a user gave."""

from pathlib import Path

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from blindspot_pp.storage import atomic_write


def check_picture(path: Path) -> None:
    """Refuse a name that no picture could be saved under."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"{path} does not name a picture; end it with .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {path.parent} does not exist")


def save_picture(figure: Figure, path: Path) -> None:
    with atomic_write(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=130)
