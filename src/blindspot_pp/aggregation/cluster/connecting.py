"""Reaches a Dask cluster, or starts one on this machine."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Client, LocalCluster

# A terminal sends Ctrl-C to the workers too. They leave it to us to close the cluster.
_IGNORE_INTERRUPT = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"
# Each worker would claim most of a GPU's memory, and Dask cannot move what lies there to disk.
_STAY_ON_CPU = "import jax\njax.config.update('jax_platforms', 'cpu')\n"


@contextmanager
def connect(address: str) -> Iterator[Client]:
    """A client of the scheduler at `address`, or of a new cluster for `"local"`."""
    if address != "local":
        with Client(address) as client:
            yield client
        return
    # Anyone who reaches a scheduler can run code on it, so it listens on loopback alone.
    with (
        LocalCluster(
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            threads_per_worker=1,
            preload=[_IGNORE_INTERRUPT, _STAY_ON_CPU],
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
