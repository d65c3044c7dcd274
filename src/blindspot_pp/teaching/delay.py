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
_LATEST = 4  # steps, of a teacher whose reaction is not given
_CONSISTENCIES = np.linspace(0.5, 0.99, 15)
_CLEARLY = 5.0  # the log likelihood ratio at which a teacher is no longer taken to be prompt


class Delays:
    """Shares one teacher's feedback among the actions in the reaction window.

    The teacher has an opinion of each pair, and a habit of delay. A pair's share is the evidence
    that the feedback holds about it, given the opinions of the other pairs in the window (belief
    propagation), in units of one prompt feedback.

    With no window, the teacher is taken to be prompt until a delay explains the feedback clearly
    better.
    """

    def __init__(self, window: tuple[int, int] | None) -> None:
        least, most = window or (0, _LATEST)
        self._prompt = window is None
        self._unchecked = 0  # feedbacks since promptness was last put to the test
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
        later, recent = over * self._heard, self._recent
        self._heard += 1
        if not sign:
            return []
        back = (self._delays - later).tolist()
        pairs = np.array([recent[steps] if 0 <= steps < len(recent) else -1 for steps in back])
        approves = int(sign > 0)
        if self._prompt:
            pairs[0], shares = recent[0], (self._delays == 0) * 1.0
            self._unchecked += 1
        elif pairs.max() >= 0:
            shares = self._shares(np.array([[approves]]), pairs[None], 0.0)[0]
        else:
            return []
        self._feedback.append((approves, pairs, shares))
        shared = [(i, s) for i, s in zip(pairs.tolist(), shares.tolist(), strict=True) if s]
        for i, share in shared:
            self._counts[i, approves] += share
            self._told[i, approves] += share
        return [(self._pairs[i], share) for i, share in shared]

    def revise(self) -> list[tuple[Pair, np.ndarray]]:
        """Share recent feedback out again, in hindsight. Gives the changes in counts."""
        if not self._feedback or len(self._delays) == 1:
            return []
        if self._prompt and self._unchecked < len(self._feedback) / 10:
            return []
        approves, pairs, shares = map(np.array, zip(*self._feedback, strict=True))
        if self._prompt:
            self._prompt, self._unchecked = not _is_late(approves, pairs), 0
            if self._prompt:
                return []
        self._habit = _habit(approves, pairs)
        for _ in range(_ROUNDS):
            # Damped, or the messages may swing to and fro.
            step = (self._shares(approves[:, None], pairs, shares) - shares) / 2
            np.add.at(self._counts, (pairs, approves[:, None]), step)
            shares += step
        self._feedback = deque(zip(approves, pairs, shares, strict=True), maxlen=_REMEMBERED)
        # Sharing gives a pair both signs, which is no contradiction of the teacher's own making.
        blurred = self._counts.min(axis=1, keepdims=True) * (1 - self._habit @ self._habit)
        counts = self._counts - blurred
        changes = counts - self._told
        changed = np.flatnonzero(np.abs(changes).max(axis=1) > _WORTH_REVISING)
        self._told[changed] = counts[changed]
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
    contradictions = np.array([_verdicts(approves, each).min(axis=1).sum() for each in pairs.T])
    weights = (contradictions + 1) ** -_SHARPNESS
    return weights / weights.sum()


def _is_late(approves: np.ndarray, pairs: np.ndarray) -> bool:
    """Whether a teacher with an opinion of each pair is much likelier to be late than prompt."""
    whole = (pairs >= 0).all(axis=1)
    right, wrong = np.log([_CONSISTENCIES, 1 - _CONSISTENCIES])

    def log_likelihood(column: np.ndarray) -> float:
        down, up = _verdicts(approves[whole], column[whole]).T[..., None]
        either = np.logaddexp(up * right + down * wrong, down * right + up * wrong) - np.log(2)
        return either.sum(axis=0).max()

    prompt, *late = map(log_likelihood, pairs.T)
    return max(late) > prompt + _CLEARLY


def _verdicts(approves: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """(distinct pair, disapproval or approval) counts. A pair of -1 has none."""
    distinct, places = np.unique(pairs, return_inverse=True)
    return np.bincount(2 * places + approves, pairs >= 0, 2 * len(distinct)).reshape(-1, 2)
