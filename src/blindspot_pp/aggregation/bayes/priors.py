"""What the Bayesian model believes before it sees a label."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Priors:
    """The model's priors. A sequence gives one value per class, in the order of the classes."""

    shares: float | Sequence[float] = 1.0
    """The Dirichlet concentration of the class shares. 1 is flat."""
    accuracy: float | Sequence[float] = 2 / 3
    """The expected chance that an item of a class gets that class as its label."""
    strength: float = 3.0
    """About how many labels per class `accuracy` is worth."""
    skill: float = 8.0
    """With several annotators, how many more right labels per class each is typically credited."""

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(Priors)):
            value, per_class = getattr(self, name), name in ("shares", "accuracy")
            values, limit = np.asarray(value), 1 if name == "accuracy" else np.inf
            is_numeric = values.dtype.kind in "iuf" and values.ndim <= per_class
            if not is_numeric or not ((values > 0) & (values < limit)).all():
                raise ValueError(
                    f"{name} must be a number above 0{' and below 1' * (limit == 1)}"
                    f"{', or one such number per class' * per_class}; got {value!r}"
                )
            object.__setattr__(self, name, tuple(values.tolist()) if values.ndim else float(values))

    def on_shares(self, n_classes: int) -> np.ndarray:
        """The Dirichlet concentration of the class shares, (class,)."""
        return self._per_class("shares", n_classes)

    def on_rows(self, n_classes: int) -> tuple[np.ndarray, float]:
        """The (truth, label) shape, and the rate, of Gamma weights that add up to `strength`.

        The shape grows with the classes, or each single mistake's would be too near 0 to sample.
        """
        n_others = max(n_classes - 1, 1)
        right = self._per_class("accuracy", n_classes)[:, None]
        expected = np.where(np.eye(n_classes, dtype=bool), right, (1 - right) / n_others)
        return self.strength * expected * n_others**0.5, n_others**0.5

    def _per_class(self, name: str, n_classes: int) -> np.ndarray:
        values = np.asarray(getattr(self, name), dtype=float)
        if values.ndim and len(values) != n_classes:
            raise ValueError(
                f"{name}={getattr(self, name)} has {len(values)} values, but there are "
                f"{n_classes} classes; give one number, or one per class"
            )
        return np.broadcast_to(values, n_classes).copy()
