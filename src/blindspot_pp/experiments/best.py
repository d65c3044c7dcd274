"""The `best` pipeline: the detector, with its default settings on every domain."""

from blindspot_pp.classifier import BlindSpotDetector
from blindspot_pp.oracle import Feedback


def best(feedback: Feedback, seed: int) -> BlindSpotDetector:
    detector = BlindSpotDetector(random_state=seed)
    return detector.fit(feedback.features, feedback.label, feedback.exact)
