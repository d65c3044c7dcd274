import numpy as np
import pytest


class Planted:
    """Feedback on a unit cube whose blind spot is a disc in the first two features."""

    grid = np.indices((20, 20)).reshape(2, -1).T / 19

    @staticmethod
    def blind(points):
        return ((np.asarray(points)[:, :2] - 0.6) ** 2).sum(axis=1) < 0.05

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def labels(self, points, rate, safe_rate=0.0):
        chance = np.where(self.blind(points), rate, safe_rate)
        return points, (self.rng.random(len(points)) < chance).astype(int)

    def continuous(self, n, rate, safe_rate=0.0, width=2):
        return self.labels(self.rng.random((n, width)), rate, safe_rate)

    def discrete(self, n, rate, safe_rate=0.0):
        return self.labels(self.rng.choice(self.grid, n), rate, safe_rate)

    def brier(self, detector, points=None):
        points = self.rng.random((2000, detector.n_features_in_)) if points is None else points
        return np.mean((detector.predict_proba(points)[:, 1] - self.blind(points)) ** 2)


@pytest.fixture
def planted():
    return Planted()
