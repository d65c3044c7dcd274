"""Learning with imperfect teachers: the tables behind docs/teachers.md, and the speed.

Run: python benchmarks/teaching.py [SECTION ...]   (the section `speed` gives only the timings)
"""

import math
import random
import sys

import gymnasium
import numpy as np
from common import print_table, timed

from blindspot_pp.domains import END, Domain
from blindspot_pp.experiments import Settings, teaching
from blindspot_pp.report.summary import mean_and_error
from blindspot_pp.teaching import TASKS, Agent, Teacher, simulate


def table(title, header, rows):
    print(f"### {title}\n")
    print_table(header, rows)


def estimate(runs, digits=0):
    mean, error = map(float, mean_and_error(runs))
    return f"{mean:,.{digits}f} ± {error:.{digits}f}"


def against(runs, published):
    return f"{published:,} ({runs.mean() / published - 1:+.1%})" if published else "0"


def cup_sorting():
    rows = [
        [
            name,
            estimate(run.area),
            against(run.area.data, run.published_area.item()),
            estimate(run.attended, 1),
            against(run.attended.data, run.published_attended.item()),
        ]
        for name, run in by("learner", teaching.cup_sorting(Settings()))
    ]
    table("Cup sorting", ["learner", "area", "published", "attended", "published"], rows)


def cup_pushing():
    results = teaching.cup_pushing(Settings())
    rows = [[name, estimate(run.area)] for name, run in by("learner", results)]
    table("Cup pushing", ["learner", "area"], rows)


def two_bin():
    error_table("Two-bin placing", teaching.two_bin(Settings()))


def reliability():
    rows = []
    for task, results in by("task", teaching.reliability(Settings())):
        error_table(task, results)
        area = results.area.mean("run")
        ours, ps, repaired, q = (
            area.sel(learner=n) for n in ("reliability", "ps", "ps+repair", "q")
        )
        shares = f"{float(ours[0] / ps[0]):.1%}", f"{float((ours / q).min()):.1%}"
        rows.append(
            [task, *shares, f"{float(ours.mean()):,.0f} against {float(repaired.mean()):,.0f}"]
        )
    header = [
        "task",
        "of PS, correct teacher",
        "of Q-learning, worst rate",
        "mean, against PS + REPaIR",
    ]
    table("Reliability Shaping", header, rows)


def coin_flips():
    """A teacher with nothing to offer. The differences are small, so this takes more runs."""
    rows = [
        [task, *(estimate(simulate(task, n, Teacher(error=0.5), runs=runs).area) for n in learners)]
        for task, runs in [("cup-sorting", 1000), ("cup-pushing", 5000), ("two-bin", 1000)]
        for learners in [("reliability", "q")]
    ]
    table("Error rate 0.5", ["task", "reliability", "q"], rows)


def gymnasium_tasks():
    """Tasks from outside the papers, with a teacher who always watches."""
    rows = []
    for name in ("CliffWalking-v1", "FrozenLake-v1"):
        domain = as_domain(gymnasium.make(name).unwrapped)
        for learner in ("reliability", "ps", "q"):
            areas = [
                simulate(domain, learner, Teacher(error=rate), runs=250).area.mean()
                for rate in teaching.ERROR_RATES
            ]
            rows.append([name, learner, *(f"{float(area):,.0f}" for area in areas)])
    table("Area by error rate, 250 runs", ["task", "learner", *teaching.ERROR_RATES], rows)


def as_domain(env):
    shape = (env.observation_space.n, env.action_space.n)
    transitions, reward = np.zeros((*shape, shape[0])), np.zeros(shape)
    for state, action in np.ndindex(shape):
        for chance, after, gain, ends in env.P[state][action]:
            transitions[state, action, after] += chance * (not ends)
            reward[state, action] += chance * gain
    start = env.initial_state_distrib
    return Domain.from_transitions(transitions, reward, start, discount=0.99, max_steps=100)


def several_teachers():
    rows = []
    for task, results in by("task", teaching.several_teachers(Settings())):
        miss = abs(results.reliability - results.true_reliability).max("teacher")
        means = ", ".join(f"{mean:.3f}" for mean in results.reliability.mean("run").data)
        areas = [f"{area:,.0f}" for area in results.area.mean("run").data]
        rows.append([task, means, f"{float((miss <= 0.1).mean()):.1%}", *areas])
    header = ["task", "mean estimates", "runs with all within 0.1", *results.learner.data]
    table("Teachers right 90%, 20% and 20% of the time", header, rows)


def speed():
    """Batched runs beside the plain loop below, whose areas are also a check on ours."""
    print(
        "Runs of 100 episodes, beside the same rules as a plain Python loop over lists. Rates leave"
        " out compiling;\nthe first call, for 1,000 runs, includes it.\n"
    )
    task, rows = TASKS["cup-sorting"](), []
    for learner in ("q", "ps", "amps", "active-amps"):
        plain, plain_seconds, _ = timed(plain_loop, task, learner, 1000)
        first = timed(simulate, task, learner).seconds
        ours, seconds, _ = timed(simulate, task, learner)
        more, more_seconds, _ = timed(simulate, task, learner, runs=10_000)
        rates = [int(ours.steps.sum()) / seconds, int(more.steps.sum()) / more_seconds]
        plain_rate = plain[:, 2].sum() / plain_seconds
        rows.append(
            [
                learner,
                *(f"{rate / 1e6:.2f}" for rate in (plain_rate, *rates)),
                f"{rates[0] / plain_rate:.0f}x",
                f"{first:.1f} against {plain_seconds:.1f}",
                f"{plain[:, 0].mean():,.0f}, {plain[:, 1].mean():.1f}",
            ]
        )
    header = [
        "learner",
        "plain loop",
        "1,000 runs",
        "10,000 runs",
        "ratio",
        "first call against plain loop, s",
    ]
    table("Million steps per second, cup sorting", [*header, "plain area, attended"], rows)

    env = gymnasium.make("FrozenLake-v1")
    agent = Agent("active-amps", env.observation_space, env.action_space)
    drive(agent, env, 5)
    steps, seconds, _ = timed(drive, agent, env, 1000)
    simulate(task, "reliability")
    more, more_seconds, _ = timed(simulate, task, "reliability")
    rows = [
        ["Reliability Shaping, 1,000 runs of cup sorting", int(more.steps.sum()) / more_seconds],
        ["Agent, one step at a time on FrozenLake", steps / seconds],
    ]
    table("Steps per second", ["case", "rate"], [[case, f"{rate:,.0f}"] for case, rate in rows])


def plain_loop(task, learner, runs):
    """Area, attended actions and steps of each run, with lists and `math` (NumPy is slower)."""
    rng, domain = random.Random(0), task.domain
    legal = [np.flatnonzero(row).tolist() for row in domain.legal]
    successor, reward = domain.successor[..., 0].tolist(), domain.reward.tolist()
    approved, results = task.approved.tolist(), []
    for _ in range(runs):
        q, net, seen = ([[0] * domain.n_actions for _ in legal] for _ in range(3))
        returns, attended, steps, wait = [], 0, 0, 0
        for _ in range(100):
            state, earned = 0, 0
            for _ in range(domain.max_steps):
                actions, values, votes = legal[state], q[state], net[state]
                watched = learner != "q" and wait == 0
                if learner.endswith("amps"):
                    good = [a for a in actions if votes[a] >= 1]
                    watched = watched and not (good and learner == "active-amps")
                    if watched and rng.random() < 0.5:
                        good = [a for a in actions if not seen[state][a]]
                    actions = good or actions
                top = max([values[a] for a in actions])
                weights = [math.exp((values[a] - top) / 0.3) for a in actions]
                if learner != "q":
                    weights = [w / (1 + 9.0 ** -votes[a]) for w, a in zip(weights, actions)]  # noqa: B905
                (action,) = rng.choices(actions, weights)
                after, gain = successor[state][action], reward[state][action]
                ahead = 0 if after == END else max([q[after][a] for a in legal[after]])
                values[action] += 0.4 * (gain + ahead - values[action])
                if watched:
                    votes[action] += 1 if approved[state][action] else -1
                    seen[state][action] = True
                wait = 2 if watched else max(wait - 1, 0)
                state, earned, steps, attended = after, earned + gain, steps + 1, attended + watched
                if state == END:
                    break
            returns.append(earned)
        results.append([sum(returns) - (returns[0] + returns[-1]) / 2, attended, steps])
    return np.array(results)


def drive(agent, env, episodes):
    steps = 0
    for episode in range(episodes):
        agent.reset(*env.reset(seed=episode))
        while True:
            watched = agent.wants_attention
            outcome = env.step(agent.choose(watched))
            agent.observe(*outcome)
            if watched:
                agent.feedback(-1)
            steps += 1
            if outcome[2] or outcome[3]:
                break
    return steps


def error_table(title, results):
    means, errors = mean_and_error(results[["area", "region_area"]])
    rows = [
        [
            name,
            *(f"{x:,.0f}" for x in (*mean.area.data, mean.area.data.mean(), mean.region_area.data)),
        ]
        for name, mean in by("learner", means)
    ]
    title += (
        f": area by error rate (standard errors up to {float(errors.to_dataarray().max()):.0f})"
    )
    table(title, ["learner", *(f"{rate:g}" for rate in results.error.data), "mean", "region"], rows)


def by(dim, results):
    return [(name, results.sel({dim: name})) for name in results[dim].data]


SECTIONS = [
    speed,
    cup_sorting,
    cup_pushing,
    two_bin,
    reliability,
    coin_flips,
    several_teachers,
    gymnasium_tasks,
]

if __name__ == "__main__":
    names = {section.__name__: section for section in SECTIONS}
    if unknown := set(sys.argv[1:]) - set(names):
        sys.exit(f"there is no section {unknown.pop()!r}; choose from {', '.join(names)}")
    for name in sys.argv[1:] or names:
        names[name]()
