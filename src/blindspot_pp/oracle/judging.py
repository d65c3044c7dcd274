"""The oracle: which actions it accepts, and which it takes."""

import numpy as np
from numpy.typing import ArrayLike

from blindspot_pp.domains import Game, action_gaps
from blindspot_pp.domains.mdp import numbers
from blindspot_pp.domains.solving import TIE


class Oracle:
    """Judges and corrects the agent of a game. It sees real states.

    Args:
        game: The game, whose expert the oracle is.
        acceptable: (real state, action) mask of the actions it lets pass.
        optimal: Whether it takes the best action, or at each step a random acceptable one.

    Attributes:
        policy: (real state, action) the chance that it takes each action.
        mistaken: (real state,) where the agent's action is unacceptable.
        blind_spots: (observation,) where the agent is mistaken in at least one real state.
    """

    def __init__(self, game: Game, acceptable: ArrayLike, *, optimal: bool = True) -> None:
        real, rows = game.real, np.arange(game.real.n_real_states)
        self.game = game
        self.acceptable = numbers("acceptable", acceptable, game.real_q.shape, bool)
        if (rejected := ~self.acceptable[rows, game.expert]).any():
            raise ValueError(
                f"the best action of real state {rejected.argmax()} is not acceptable; "
                "an oracle must accept what it does itself"
            )
        choices = self.acceptable & np.isfinite(game.real_q)
        if optimal:
            choices = np.eye(real.n_actions, dtype=bool)[game.expert]
        self.policy = choices / choices.sum(axis=1, keepdims=True)
        self.mistaken = ~self.acceptable[rows, game.agent[real.observation]]
        self.blind_spots = np.bincount(real.observation, self.mistaken, real.n_observations) > 0

    @classmethod
    def strict(cls, game: Game, *, ties: bool = True, optimal: bool = True) -> "Oracle":
        """Accepts only the best action and, unless `ties` is off, those that are just as good."""
        own = np.eye(game.real.n_actions, dtype=bool)[game.expert]
        return cls(game, action_gaps(game.real_q) == 0 if ties else own, optimal=optimal)

    @classmethod
    def lenient(
        cls, game: Game, leniency: float | None = None, *, optimal: bool = True
    ) -> "Oracle":
        """Accepts the mildest share `leniency` of all mistakes. Default: the game's own share."""
        cutoff = gap_cutoff(game.real_q, game.leniency if leniency is None else leniency)
        return cls(game, action_gaps(game.real_q) <= cutoff + TIE, optimal=optimal)

    def __repr__(self) -> str:
        return f"Oracle({self.blind_spots.sum()} blind spots in {self.game})"


def gap_cutoff(q: np.ndarray, leniency: float) -> float:
    """The loss of value at this percentile of all the mistakes that a Q table allows."""
    if not 0 <= leniency <= 1:
        raise ValueError(f"leniency is {leniency}; give a share from 0 to 1")
    gaps = action_gaps(q)
    mistakes = np.sort(gaps[(gaps > 0) & np.isfinite(gaps)])
    if not len(mistakes):
        return 0.0
    return float(mistakes[min(int(len(mistakes) * leniency), len(mistakes) - 1)])
