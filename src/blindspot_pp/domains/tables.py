"""Q tables that were learned elsewhere, read from CSV."""

import csv
import os
from pathlib import Path

import numpy as np
import pandas as pd

from blindspot_pp.domains.game import Game
from blindspot_pp.notices import listing


def with_q_tables(game: Game, folder: str | os.PathLike[str]) -> Game:
    """The game with the Q values of `sim.csv` and `real.csv` in `folder`.

    Each file has one row per state and action: a column for each feature, `action` and `q`.
    `real.csv` also has the hidden feature.
    """
    if not game.feature_names or game.hidden is None:
        raise ValueError("this game has no feature_names or hidden; give arrays to game.with_q")
    observations = pd.DataFrame(game.real.features, columns=list(game.feature_names))
    name, values = game.hidden
    real_states = observations.iloc[game.real.observation].assign(**{name: values})
    return game.with_q(
        real_q=_read(Path(folder, "real.csv"), real_states, game.real.n_actions),
        sim_q=_read(Path(folder, "sim.csv"), observations, game.real.n_actions),
    )


def _read(path: Path, states: pd.DataFrame, n_actions: int) -> np.ndarray:
    actions = pd.DataFrame({"action": range(n_actions)})
    wanted = pd.MultiIndex.from_frame(states.merge(actions, how="cross").astype(float))
    columns = [*wanted.names, "q"]
    try:
        table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig", usecols=columns)
        q = table.dropna(how="all").astype(float).set_index(wanted.names)["q"]
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path} needs numbers in columns {listing(columns)}: {error}") from error
    for fault, rows in [
        ("repeats", q.index[q.index.duplicated()]),
        ("has rows that this game lacks:", q.index.difference(wanted)),
        ("has no value for", wanted.difference(q.dropna().index)),
    ]:
        if len(rows):
            raise ValueError(
                f"{path} {fault} {listing(rows, 2)}; "
                f"give one row for each ({', '.join(wanted.names)})"
            )
    return q.reindex(wanted).to_numpy().reshape(-1, n_actions)
