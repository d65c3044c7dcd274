"""The `best` pipeline: the detector, with its default settings on every domain."""

import warnings

import numpy as np

from blindspot_pp.classifier import BlindSpotDetector
from blindspot_pp.oracle import Feedback


def best(feedback: Feedback, seed: int) -> BlindSpotDetector:
    """Fit the detector to the labels, and to the mismatches of reviewed demonstrations.

    A review can clear the agent's action, but the oracle goes its own way, so nobody sees where
    that action leads. Such a step stays a mismatch, and only a confirmed mistake is also exact.
    """
    shown = feedback.source == "D-A"
    confirmed = np.flatnonzero(shown & (feedback.label == 1))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the miss rate is unknown")  # runs are scored exactly
        return BlindSpotDetector(random_state=seed).fit(
            np.vstack([feedback.features, feedback.features[confirmed]]),
            np.append(
                np.where(shown, feedback.reviewed, feedback.label), feedback.label[confirmed]
            ),
            np.append(feedback.exact & ~shown, feedback.exact[confirmed]),
        )
