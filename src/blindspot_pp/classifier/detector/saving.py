"""A fitted detector as plain data, for the project's file format."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from blindspot_pp.classifier.detector.committee import Committee
from blindspot_pp.classifier.detector.coverage import Coverage
from blindspot_pp.classifier.detector.estimator import BlindSpotDetector
from blindspot_pp.classifier.detector.fitting import Fit
from blindspot_pp.classifier.detector.noise import NoiseModel
from blindspot_pp.classifier.detector.trees import Trees
from blindspot_pp.storage import UnsupportedFile


def content(detector: BlindSpotDetector) -> dict[str, Any]:
    fit, settings = detector._fitted(), detector.get_params(deep=False)
    parts = _fields(fit) | {
        name: _fields(getattr(fit, name)) for name in ("coverage", "scorer", "noise")
    }
    if isinstance(settings["random_state"], np.random.RandomState):
        settings["random_state"] = None
    estimators = settings.pop("classifier"), parts["scorer"].pop("members", None)
    return {
        "settings": settings,
        "feature_names": getattr(detector, "feature_names_in_", None),
        "fit": parts,
        "estimators": None if all(part is None for part in estimators) else _pack(estimators),
    }


def restore(saved: dict[str, Any], trusted: Sequence[str] = ()) -> BlindSpotDetector:
    packed, parts = saved["estimators"], saved["fit"]
    classifier, members = (None, None) if packed is None else _unpack(packed.tobytes(), trusted)
    parts["scorer"] = Committee(members, **parts["scorer"]) if members else Trees(**parts["scorer"])
    parts["coverage"], parts["noise"] = Coverage(**parts["coverage"]), NoiseModel(**parts["noise"])
    detector = BlindSpotDetector(classifier=classifier, **saved["settings"])
    detector._adopt(Fit(**parts))
    detector.n_features_in_ = parts["coverage"].observations.shape[1]
    if saved["feature_names"] is not None:
        detector.feature_names_in_ = saved["feature_names"]
    return detector


def _fields(part: Any) -> dict[str, Any]:
    return {field.name: getattr(part, field.name) for field in fields(part)}


def _pack(estimators: Any) -> np.ndarray:
    import skops.io  # slow to import, and the default trees do not need it

    return np.frombuffer(skops.io.dumps(estimators), np.uint8)


def _unpack(packed: bytes, trusted: Sequence[str]) -> Any:
    import skops.io

    needed = skops.io.get_untrusted_types(data=packed)
    if not set(needed) <= set(trusted):
        raise UnsupportedFile(
            "holds a classifier with parts that cannot be checked for tampering. If you trust its "
            f"source, open it with BlindSpotDetector.load(path, trusted={needed!r})"
        )
    return skops.io.loads(packed, trusted=needed)
