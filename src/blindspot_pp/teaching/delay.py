"""Which of the last few actions a late feedback is about."""

from collections import deque

import numpy as np
from scipy.special import expit, logit

Pair = tuple[int, int]  # an observation's row and an action

_CONSISTENCY = 0.9  # the chance that a feedback gives the teacher's settled opinion of its pair
_REMEMBERED = 1_000  # feedbacks whose shares are still revised
_ROUNDS = 5
_SHARPNESS = 2.0
_WORTH_REVISING = 0.05


class Delays:
    """Shares one teacher's feedback among the actions in the reaction window.

    The teacher has an opinion of each pair, and a habit of delay. A pair's share is the evidence
    that the feedback holds about it, given the opinions of the other pairs in the window (belief
    propagation), in units of one prompt feedback.
    """

    def __init__(self, least: int, most: int) -> None:
        self._delays = np.arange(least, most + 1)
        self._habit = np.full(len(self._delays), 1 / len(self._delays))
        self._recent: deque[int] = deque(maxlen=most + 1)  # the latest first, across episodes
        self._heard = 0  # since the last action
        self._numbers: dict[Pair, int] = {}
        self._pairs: list[Pair] = []
        self._counts = np.zeros((64, 2))  # (pair, disapproval or approval) summed shares
        self._told = np.zeros((64, 2))  # the same, as the learner has them
        # For each feedback: whether it approves, and by delay its pairs (or -1) and their shares.
        self._feedback: deque[tuple[int, np.ndarray, np.ndarray]] = deque(maxlen=_REMEMBERED)

    def taken(self, pair: Pair) -> None:
        if pair not in self._numbers:
            self._numbers[pair] = len(self._pairs)
            self._pairs.append(pair)
            if len(self._pairs) > len(self._counts):
                more = ((0, len(self._counts)), (0, 0))
                self._counts, self._told = np.pad(self._counts, more), np.pad(self._told, more)
        self._recent.appendleft(self._numbers[pair])
        self._heard = 0

    def hear(self, sign: int, *, over: bool) -> list[tuple[Pair, float]]:
        """Each pair's share. Once the episode is `over`, each further feedback is a step later."""
        back, recent = self._delays - over * self._heard, self._recent
        self._heard += 1
        pairs = np.array([recent[steps] if 0 <= steps < len(recent) else -1 for steps in back])
        if not sign or pairs.max() < 0:
            return []
        approves = np.array([[int(sign > 0)]])
        shares = self._shares(approves, pairs[None], 0.0)
        for counts in self._counts, self._told:
            np.add.at(counts, (pairs[None], approves), shares)
        self._feedback.append((approves.item(), pairs, shares[0]))
        return [(self._pairs[i], share) for i, share in zip(pairs, shares[0], strict=True) if share]

    def revise(self) -> list[tuple[Pair, np.ndarray]]:
        """Share recent feedback out again, in hindsight. Gives the changes in counts."""
        if not self._feedback or len(self._delays) == 1:
            return []
        approves, pairs, shares = map(np.array, zip(*self._feedback, strict=True))
        self._habit = _habit(approves, pairs)
        for _ in range(_ROUNDS):
            # Damped, or the messages may swing to and fro.
            step = (self._shares(approves[:, None], pairs, shares) - shares) / 2
            np.add.at(self._counts, (pairs, approves[:, None]), step)
            shares += step
        self._feedback = deque(zip(approves, pairs, shares, strict=True), maxlen=_REMEMBERED)
        changes = self._counts - self._told
        changed = np.flatnonzero(np.abs(changes).max(axis=1) > _WORTH_REVISING)
        self._told[changed] = self._counts[changed]
        return [(self._pairs[i], changes[i]) for i in changed]

    def _shares(
        self, approves: np.ndarray, pairs: np.ndarray, counted: np.ndarray | float
    ) -> np.ndarray:
        """(feedback, delay), leaving out of each pair's opinion what it has already `counted`."""
        unit, habit = logit(_CONSISTENCY), self._habit * (pairs >= 0)
        by_others = self._counts[pairs, approves] - counted - self._counts[pairs, 1 - approves]
        chances = habit * (1 - _CONSISTENCY + (2 * _CONSISTENCY - 1) * expit(unit * by_others))
        total = chances.sum(axis=1, keepdims=True)
        rest = total - chances
        evidence = np.log((habit * _CONSISTENCY + rest) / (habit * (1 - _CONSISTENCY) + rest))
        return evidence / unit


def _habit(approves: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The chance of each delay: high if, taken as the only one, it leaves few contradictions.

    Estimating it from the shares instead would confirm whichever delay led at first.
    """
    contradictions = []
    for column in pairs.T:
        places = np.unique(column, return_inverse=True)[1]
        counts = np.bincount(2 * places + approves, column >= 0, 2 * places.max() + 2)
        contradictions.append(counts.reshape(-1, 2).min(axis=1).sum())
    weights = (np.array(contradictions) + 1) ** -_SHARPNESS
    return weights / weights.sum()
