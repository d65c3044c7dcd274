"""Guesses about where the agent would have gone had it not been corrected."""

import numpy as np

from blindspot_pp.oracle.feedback import UNKNOWN, Feedback


def propagate(
    feedback: Feedback, agent: np.ndarray, depth: int = 3, *, seed: int | np.random.Generator = 0
) -> Feedback:
    """The feedback, plus its exact labels carried `depth` steps along the agent's own path.

    The transition model is the feedback's own record of where the agent's action led from each
    observation. A path stops where there is no record. The new labels are guesses, so their
    source, "propagated", is not exact. Acceptable labels are carried too: a source that only
    ever said "unacceptable" would tell Dawid-Skene nothing.

    Args:
        feedback: Labels from episodes, usually corrections.
        agent: (observation,) the agent's action, as in `Game.agent`.
        depth: How many steps ahead to label.
        seed: Fixes the paths.
    """
    if depth < 0:
        raise ValueError(f"depth is {depth}; give 0 or more steps")
    rng = np.random.default_rng(seed)
    recorded = feedback.action == agent[feedback.observation]
    recorded &= feedback.next_observation != UNKNOWN
    origin = feedback.observation[recorded]
    destination = feedback.next_observation[recorded][origin.argsort(kind="stable")]
    n_records = np.bincount(origin, minlength=len(agent))
    first_record = n_records.cumsum() - n_records

    here, label = feedback.observation[feedback.exact], feedback.label[feedback.exact]
    unknown, no = np.array(UNKNOWN), np.array(False)
    for _ in range(depth):
        here, label = here[n_records[here] > 0], label[n_records[here] > 0]
        if not len(here):
            break
        here = destination[first_record[here] + rng.integers(n_records[here])]
        feedback += Feedback(
            feedback.observation_features,
            observation=here,
            label=label,
            source=np.array("propagated"),
            exact=no,
            action=unknown,
            next_observation=unknown,
            real_state=unknown,
            reviewed=no,
        )
    return feedback
