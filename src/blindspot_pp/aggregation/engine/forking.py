"""JAX's threads do not survive a fork, and a child that waited for them would wait for ever."""

import os

_started_in: set[int] = set()


def refuse_if_forked() -> None:
    if _started_in - {os.getpid()}:
        raise RuntimeError(
            "this process was forked after a fit, and JAX cannot run in it; start the workers with "
            'multiprocessing.get_context("spawn"), or use joblib or threads'
        )


def mark_started() -> None:
    refuse_if_forked()
    _started_in.add(os.getpid())
