"""The parts of a fitted detector as plain data, for the project's file format."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from blindspot_pp.classifier.detector.committee import Committee
from blindspot_pp.classifier.detector.coverage import Coverage
from blindspot_pp.classifier.detector.fitting import Fit
from blindspot_pp.classifier.detector.noise import NoiseModel
from blindspot_pp.classifier.detector.trees import Trees
from blindspot_pp.storage import UnsupportedFile


def fit_content(fit: Fit) -> dict[str, Any]:
    parts = {name: _fields(getattr(fit, name)) for name in ("coverage", "scorer", "noise")}
    if isinstance(fit.scorer, Committee):
        parts["scorer"]["members"] = pack(fit.scorer.members)
    return _fields(fit) | parts | {"exact_only": fit.exact_only and fit_content(fit.exact_only)}


def restore_fit(saved: dict[str, Any], trusted: Sequence[str]) -> Fit:
    scorer = saved["scorer"]
    members = unpack(scorer.pop("members", None), trusted)
    parts: dict[str, Any] = {
        "coverage": Coverage(**saved["coverage"]),
        "scorer": Trees(**scorer) if members is None else Committee(members, **scorer),
        "noise": NoiseModel(**saved["noise"]),
        "exact_only": saved["exact_only"] and restore_fit(saved["exact_only"], trusted),
    }
    return Fit(**saved | parts)


def _fields(part: Any) -> dict[str, Any]:
    return {field.name: getattr(part, field.name) for field in fields(part)}


def pack(estimators: Any) -> np.ndarray | None:
    if estimators is None:
        return None
    import skops.io  # slow to import, and the default trees do not need it

    return np.frombuffer(skops.io.dumps(estimators), np.uint8)


def unpack(array: np.ndarray | None, trusted: Sequence[str]) -> Any:
    if array is None:
        return None
    import skops.io

    packed = array.tobytes()
    needed = skops.io.get_untrusted_types(data=packed)
    if not set(needed) <= set(trusted):
        raise UnsupportedFile(
            "holds a classifier with parts that cannot be checked for tampering. If you trust its "
            f"source, open it with BlindSpotDetector.load(path, trusted={needed!r})"
        )
    return skops.io.loads(packed, trusted=needed)
