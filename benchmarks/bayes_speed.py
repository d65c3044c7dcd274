"""Time the Bayesian method beside a plain NumPyro model and crowd-kit, and score it on crowds.

Run: python benchmarks/bayes_speed.py [--data DIR] [PART ...]

DIR holds classic/caries.csv and crowd/*/{label,truth}.csv. Without it, only the pooled part runs.
"""

import argparse
import time
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_value

from blindspot_pp import BlindspotWarning, Labels, aggregate
from blindspot_pp.aggregation.scores import score


def timed(function, *arguments, **keywords):
    """The value, and its (wall, CPU) seconds."""
    began = np.array([time.perf_counter(), time.process_time()])
    value = function(*arguments, **keywords)
    return value, np.array([time.perf_counter(), time.process_time()]) - began


def show(*rows, header=False):
    for row in rows:
        print("\n" * header + "| " + " | ".join(map(str, row)) + " |", flush=True)
    if header:
        print("|---" * len(row) + "|")


def plain_model(ratings):
    """Dawid-Skene as it is usually written: every item, with its class enumerated."""
    n_raters = ratings.shape[1]
    prior = numpyro.sample("prior", dist.Dirichlet(jnp.ones(2)))
    rows = dist.Dirichlet(1 + jnp.eye(2)).expand([n_raters, 2]).to_event(2)
    confusion = numpyro.sample("confusion", rows)
    by_class = jnp.log(confusion)[jnp.arange(n_raters), :, ratings].sum(axis=1)
    numpyro.factor("ratings", jax.nn.logsumexp(by_class + jnp.log(prior), axis=1).sum())


def caries(folder):
    """Both get 4 chains of 300 + 1,000 steps, a row per tooth, and a start in the right mode."""
    grouped = pd.read_csv(folder / "classic" / "caries.csv")
    ratings = np.repeat(grouped.drop(columns="n").to_numpy() - 1, grouped["n"], axis=0)
    start = init_to_value(values={"confusion": jnp.tile(0.2 + 0.6 * jnp.eye(2), (5, 1, 1))})
    sampler = MCMC(
        NUTS(plain_model, init_strategy=start),
        num_warmup=300,
        num_samples=1000,
        num_chains=4,
        chain_method="sequential",
        progress_bar=False,
    )

    def plain(seed):
        sampler.run(jax.random.key(seed), ratings)
        return jax.device_get(sampler.get_samples(group_by_chain=True))

    def ours(seed):
        return aggregate(ratings, method="bayes", seed=seed).posterior

    show(["Caries", "Least ESS", "Wall s", "CPU s", "ESS per wall s", "ESS per CPU s"], header=True)
    for call, seed in ("first call", 0), ("second call", 1):
        for name, fit in ("plain NumPyro", plain), ("bayes", ours):
            draws, seconds = timed(fit, seed)
            ess = min(
                effective_sample_size(np.asarray(draws[v])).min() for v in ("prior", "confusion")
            )
            show([f"{name}, {call}", f"{ess:,.0f}", *seconds.round(1), *(ess / seconds).round()])


def pooled():
    """Five labels per item, from a blind spot that is labelled unacceptable 30% of the time."""
    rng = np.random.default_rng(0)
    show(["Pooled input", "1,000 items, wall s", "1,000,000 items", "Ratio"], header=True)
    seconds = {}
    for n_items in 1000, 1_000_000:
        unsafe = rng.binomial(5, 0.3 * (rng.random(n_items) < 0.3))
        counts = pd.DataFrame({0: 5 - unsafe, 1: unsafe})
        labels = Labels.from_counts(counts)
        long = labels.to_frame()
        for name, read in {
            "`Labels`": lambda labels=labels: labels,
            "table of counts": lambda counts=counts: Labels.from_counts(counts),
            "long table": lambda long=long: long,
        }.items():

            def fit(read=read):
                return aggregate(read(), method="bayes", constrained=True).labels

            seconds.setdefault(name, []).append(min(timed(fit)[1][0] for _ in range(4)))
    for name, (small, large) in seconds.items():
        show([name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}"])


def largest(folder):
    from crowdkit.aggregation import DawidSkene

    path = max(folder.glob("crowd/*/label.csv"), key=lambda path: path.stat().st_size)
    table = pd.read_csv(path)
    tasks = table.rename(columns={"item": "task"})
    peer = np.median([timed(DawidSkene().fit, tasks)[1] for _ in range(5)], axis=0)
    show([path.parent.name, "Wall s", "CPU s", "Wall time over crowd-kit's"], header=True)
    show(["crowd-kit `DawidSkene`", *peer.round(2), 1])
    for call in "first call", "second call":
        seconds = timed(aggregate, table, method="bayes")[1]
        show([f"bayes, {call}", *seconds.round(2), f"{seconds[0] / peer[0]:.0f}"])


def crowds(folder):
    header = "Set", "Accuracy, em", "bayes", "Log-loss, em", "bayes", "R-hat", "ESS", "CPU s"
    show(header, header=True)
    scores = []
    for path in sorted(folder.glob("crowd/*/label.csv")):
        table = pd.read_csv(path)
        truth = pd.read_csv(path.with_name("truth.csv"), index_col="item")["truth"]
        result, seconds = timed(aggregate, table, method="bayes")
        em, bayes = score(aggregate(table, method="em"), truth), score(result, truth)
        scores.append([em.accuracy, bayes.accuracy, em.log_loss, bayes.log_loss])
        found = result.diagnostics
        run = f"{found.r_hat:.2f}", f"{found.ess:.0f}", f"{seconds[1]:.0f}"
        show([path.parent.name, *(f"{value:.3f}" for value in scores[-1]), *run])
    show(["mean", *(f"{value:.4f}" for value in np.mean(scores, axis=0)), "", "", ""])


def main():
    with_data = {part.__name__: part for part in (largest, caries, crowds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(with_data)} and pooled")
    options = parser.parse_args()
    warnings.simplefilter("ignore", BlindspotWarning)
    for name in options.parts or [*with_data, "pooled"]:
        if name == "pooled":
            pooled()
        elif options.data is None:
            print(f"{name} needs --data")
        else:
            with_data[name](options.data)


if __name__ == "__main__":
    main()
