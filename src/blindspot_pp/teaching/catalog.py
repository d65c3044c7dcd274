"""The names of the built-in tasks and learners."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from blindspot_pp.domains import TeachingTask, cup_pushing_task, cup_sorting_task, two_bin_task
from blindspot_pp.notices import listing
from blindspot_pp.teaching.learner import QLearning
from blindspot_pp.teaching.reliability import ReliabilityShaping
from blindspot_pp.teaching.shaping import AMPS, ActiveAMPS, PolicyShaping
from blindspot_pp.teaching.tamer import ActionBiasing, ControlSharing

T = TypeVar("T")

TASKS: dict[str, Callable[[], TeachingTask]] = {
    "cup-sorting": cup_sorting_task,
    "cup-pushing": cup_pushing_task,
    "two-bin": two_bin_task,
}

LEARNERS: dict[str, type[QLearning]] = {
    "q": QLearning,
    "ps": PolicyShaping,
    "amps": AMPS,
    "active-amps": ActiveAMPS,
    "action-biasing": ActionBiasing,
    "control-sharing": ControlSharing,
    "reliability": ReliabilityShaping,
}


def look_up(kind: str, table: Mapping[str, T], name: str) -> T:
    if name not in table:
        raise ValueError(f"there is no {kind} {name!r}; choose from {listing(table)}")
    return table[name]


def as_learner(learner: QLearning | str) -> QLearning:
    if isinstance(learner, str):
        return look_up("learner", LEARNERS, learner)()
    if not isinstance(learner, QLearning):
        raise TypeError(f"learner is {learner!r}; give a name, or an object such as AMPS()")
    return learner
