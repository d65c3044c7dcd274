"""`load`: opens whatever a `save` method wrote."""

import os
from pkgutil import resolve_name
from typing import Any

from blindspot_pp.storage import read_archive

# Paths rather than functions, so that opening a result loads no scikit-learn.
_RESTORERS = {
    "result": "blindspot_pp.aggregation.restoring:restore",
    "scores": "blindspot_pp.scales.result:restore",
    "detector": "blindspot_pp.classifier.detector.estimator:restore",
}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved result, scores or detector. Opening a file never runs code from it."""
    return read_archive(
        path,
        {
            kind: lambda *saved, name=name: resolve_name(name)(*saved)
            for kind, name in _RESTORERS.items()
        },
    )
