"""The default method's constants. benchmarks/constants.py chooses them."""

from dataclasses import dataclass

from blindspot_pp.arguments import require_within


@dataclass(frozen=True, kw_only=True)
class Constants:
    """The ten constants of the model. They seldom need changing."""

    half_misfit: float = 0.012
    """The residual correlation at which the misfit is one half."""
    anchor: float = 0.6
    """The weighted vote's share of the evidence, at full misfit."""
    overlap: float = 0.8
    """How much of each further label's evidence was already in the others, at full misfit."""
    exponent: float = 0.85
    """How fast the temperature grows with the evidence."""
    vote_power: float = 2.0
    """A vote's weight is its annotator's error rate to minus this power."""
    pseudo_labels: float = 5.0
    """The worth, in labels, of the first guess at an accuracy. For the crowd's, one is wrong."""
    crowd_pseudo_labels: float = 30.0
    """How many labels one accuracy for all classes is worth to each row of the crowd's matrix."""
    ordinary_correlation: float = 0.5
    """Up to this correlation of their errors, two annotators are two voices."""
    copy_correlation: float = 0.65
    """From this correlation on, they are one."""
    credible_skill: float = 0.25
    """The skill that earns a whole vote, for a one-class source and when copies are sought."""

    def __post_init__(self) -> None:
        for name in "anchor", "overlap", "exponent":
            require_within(name, getattr(self, name), 0, 1)
        for name in "half_misfit", "credible_skill", "crowd_pseudo_labels":
            require_within(name, getattr(self, name), 1e-6, 1e6)
        require_within("pseudo_labels", self.pseudo_labels, 2, 1e6)
        require_within("vote_power", self.vote_power, 0, 4)
        require_within("copy_correlation", self.copy_correlation, 0, 1)
        below = self.copy_correlation - 0.01
        require_within("ordinary_correlation", self.ordinary_correlation, 0, below)
