"""What the Bayesian model believes before it sees a label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blindspot_pp.aggregation.history import one_coin


@dataclass(frozen=True, kw_only=True)
class Priors:
    """The model's priors. A sequence gives one value per class, in the order of the classes."""

    shares: float | Sequence[float] = 1.0
    """The Dirichlet concentration of the class shares. 1 is flat."""
    accuracy: float | Sequence[float] = 2 / 3
    """The expected chance that an item of a class gets that class as its label."""
    strength: float | None = None
    """How many labels per class `accuracy` is worth. By default 3 x sqrt(classes - 1)."""
    similarity: float = 6.0
    """How many labels per class the population is expected to be worth to one annotator."""

    def __post_init__(self) -> None:
        for name in "shares", "accuracy", "strength", "similarity":
            value = getattr(self, name)
            if name == "strength" and value is None:
                continue
            per_class = name in ("shares", "accuracy")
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

    def on_rows(self, n_classes: int) -> np.ndarray:
        """The Dirichlet concentration of each row of the population's matrix, (truth, label)."""
        strength = self.strength or 3 * np.sqrt(max(n_classes - 1, 1))
        accuracy = self._per_class("accuracy", n_classes)
        return strength * np.vstack(
            [one_coin(accuracy[[k]], n_classes)[0, k] for k in range(n_classes)]
        )

    def _per_class(self, name: str, n_classes: int) -> np.ndarray:
        values = np.asarray(getattr(self, name), dtype=float)
        if values.ndim and len(values) != n_classes:
            raise ValueError(
                f"{name}={getattr(self, name)} has {len(values)} values, but there are "
                f"{n_classes} classes; give one number, or one per class"
            )
        return np.broadcast_to(values, n_classes).copy()
