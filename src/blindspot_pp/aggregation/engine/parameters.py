"""What a method hands to a sweep."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self, dataclass_transform

import jax
from jax import Array

from blindspot_pp.aggregation.engine.kernel import AnyArray


class Items(NamedTuple):
    """What a sweep knows of some items when their classes are to be estimated."""

    evidence: Array  # (item, column): the sum of the table's rows for its labels
    log_prior: Array  # (item, class), or zeros (item, 1): added to the log of the class shares
    position: Array  # (item,): its place among the patterns


@dataclass_transform(frozen_default=True)
@dataclass(frozen=True, eq=False)
class Parameters(ABC):
    """Arrays, and a rule that turns an item's evidence into class probabilities.

    A subclass is a frozen dataclass that JAX can trace. If it names a `kind`, it can be saved.
    """

    kinds: ClassVar[dict[str, type["Parameters"]]] = {}
    kind: ClassVar[str | None]

    table: AnyArray
    """(cell, column): what each label adds to its item's evidence."""

    def __init_subclass__(cls, kind: str | None = None) -> None:
        jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))
        cls.kind = kind
        if kind is not None:
            cls.kinds[kind] = cls

    @abstractmethod
    def posterior(self, items: Items) -> tuple[Array, Array]:
        """Each item's class probabilities, and its log-likelihood if there is one."""

    def effective_count(self, count: AnyArray) -> AnyArray:
        """How many independent labels `count` equal ones from one annotator are worth."""
        return count

    def for_pooled(self) -> Self:
        """The parameters for labels whose repeats are many voices, not one."""
        return self

    def next_label_weight(self, n_labels: AnyArray) -> AnyArray:
        """How much of a further label's evidence is new, on items that have `n_labels`."""
        return 1.0
